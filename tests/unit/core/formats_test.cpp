// The small languages that Muster reads: JSON, quoting, addresses, and its own wire format.
#include "base/parse_json.hpp"
#include "base/secrets.hpp"
#include "base/words.hpp"
#include "generators.hpp"
#include "mpi_host/pmi1_server.hpp"
#include "pattern/line_pattern.hpp"
#include "platform/packed_args.hpp"
#include "rendezvous/handshake.hpp"
#include "rendezvous/messages.hpp"
#include "report/metrics.hpp"
#include "support.hpp"

namespace muster {
namespace {

using testing::HasSubstr;

Json any_json(int depth) {
  const int kind = any_between(0, depth == 0 ? 3 : 5);
  if (kind == 0) return {};
  if (kind == 1) return any_between(0, 1) == 1;
  if (kind == 2) return any_between(-1000, 1000) / 8.0;
  if (kind == 3) return any_text_of("a \"\\/\n\t\x01{}") + "é😀";
  Json json = kind == 4 ? Json::array() : Json::object();
  for (int at = any_between(0, 3); at > 0; --at) json.push(any_json(depth - 1), kind == 4 ? "" : cat("key\"", at));
  return json;
}

RC_GTEST_PROP(Json, ParsesWhatItWrites, ()) {
  const Json json = any_json(3);
  RC_ASSERT(parse_json(json.dump(any_between(0, 2))).dump() == json.dump());
}

RC_GTEST_PROP(Json, WritesAnyBytesAsOneValidLine, (const std::string& bytes)) {
  RC_PRE(!contains(bytes, std::string(1, '\0')));
  const std::string text = Json(bytes).dump();
  RC_ASSERT(!contains(text, "\n"));
  RC_ASSERT(Json(parse_json(text).text()).dump().size() <= text.size());
}

RC_GTEST_PROP(Json, DamagedTextIsRefusedOrStable, ()) {
  const std::string whole = Json::object({{"a", any_json(3)}}).dump();
  const std::string text = any_between(0, 3) == 0 ? whole : damaged(whole);
  std::string once;
  const std::string error = error_of([&] { once = parse_json(text).dump(); });
  if (text == whole) RC_ASSERT(once == whole);
  if (error.empty()) RC_ASSERT(error_of([&] { parse_json(once); }).empty());
}

TEST(Json, RefusesWhatIsPastItsLimitsOrAmbiguous) {
  EXPECT_THAT(error_of([] { parse_json(std::string(100000, '[')); }), HasSubstr("nested more than 64"));
  EXPECT_THAT(error_of([] { parse_json(std::string(max_json_bytes + 1, ' ')); }), HasSubstr("the limit is"));
  EXPECT_THAT(error_of([] { parse_json(R"({"a":1,"a":2})"); }), HasSubstr("'a' appears twice"));
  EXPECT_THAT(error_of([] { parse_json(R"({"a":[1,)"); }), HasSubstr("cut short"));
  EXPECT_THAT(error_of([] { parse_json("{} {}"); }), HasSubstr("at byte 3"));
  EXPECT_EQ(Json("\xff\xed\xa0\x80").dump(), R"("\ufffd\ufffd\ufffd\ufffd")");
}

RC_GTEST_PROP(Words, SplittingUndoesQuoting, ()) {
  Strings words(any_between(0, 4));
  for (std::string& word : words) word = any_text_of("a '\"\\$*;|\n");
  RC_ASSERT(split_words(quote_words(words)) == words);
}

TEST(Words, FollowPosixQuotingAndExpandNothing) {
  EXPECT_EQ(split_words(R"(a "b \"c\" \n" 'd\' e\ f $HOME '' *)"),
            (Strings{"a", R"(b "c" \n)", "d\\", "e f", "$HOME", "", "*"}));
  EXPECT_THAT(error_of([] { split_words("a 'b"); }), HasSubstr("never closed"));
  EXPECT_THAT(error_of([] { split_words("a && b"); }), HasSubstr("sh -c"));
}

TEST(Endpoints, AreReadInEveryForm) {
  EXPECT_EQ(parse_endpoint("X", " a.invalid:80 "), (Endpoint{"a.invalid", 80}));
  EXPECT_EQ(parse_endpoint("X", "[2001:db8::4]:80").text(), "[2001:db8::4]:80");
  EXPECT_EQ(parse_endpoint("X", "2001:db8::4", 5), (Endpoint{"2001:db8::4", 5}));
  for (const char* bad : {"", "a", ":80", "a:0", "a:65536", "a:b", "a b:80", "[::1:80", "tcp://a:80"}) {
    EXPECT_THAT(error_of([&] { parse_endpoint("X", bad); }), HasSubstr("X is")) << bad;
  }
  EXPECT_FALSE(is_loopback("127.example.invalid"));
}

TEST(PackedArgs, ExpandInPlace) {
  // ["--layers",[128,[64]],"a b",1e-05,true,{"k":[1]}]
  EXPECT_EQ(unpack_args({"x", "muster-args:WyItLWxheWVycyIsWzEyOCxbNjRdXSwiYSBiIiwxZS0wNSx0cnVlLHsiayI6WzFdfV0=", "y"}),
            (Strings{"x", "--layers", "128", "64", "a b", "1e-05", "true", R"({"k":[1]})", "y"}));
  EXPECT_THAT(error_of([] { unpack_args({"muster-args:!!"}); }), HasSubstr("not base64url"));
  EXPECT_THAT(error_of([] { unpack_args({"muster-args:e30"}); }), HasSubstr("JSON array"));
}

TEST(Secrets, AreKnownByNameAndByForm) {
  const Redactor redact({{"HF_TOKEN", "hf_abcdef"}, {"MAX_TOKENS", "100000"}, {"AWS_SECRET_ACCESS_KEY", "wJalrXUtn"}});
  EXPECT_EQ(redact("hf_abcdef 100000 wJalrXUtn"), "<redacted> 100000 <redacted>");
  EXPECT_EQ(redact("https://u:pw@h.invalid/c?sv=1&sig=abc%3D&x=1"),
            "https://u:<redacted>@h.invalid/c?sv=1&sig=<redacted>&x=1");
}

TEST(Secrets, AreFoundInTextThatNoArgumentGaveAway) {
  const Redactor redact({});
  EXPECT_EQ(redact("clone https://ghp_x@git.invalid/r and pg://me:a@b/c@db.invalid/x failed"),
            "clone https://<redacted>@git.invalid/r and pg://me:<redacted>@db.invalid/x failed");
  EXPECT_EQ(redact("Server=s;Pwd=abc;x=1 {'api_key': 'a b'} Bearer ey.J"),
            "Server=s;Pwd=<redacted>;x=1 {'api_key': '<redacted>'} Bearer <redacted>");
  const std::string code = "sorted(rows, key=len); load(name, token=token) at http://[::1]:80/a@b";
  EXPECT_EQ(redact(code), code);
}

TEST(Secrets, AreKnownInsideVariablesAndInOtherEncodings) {
  const Redactor redact({{"DB_URL", "pg://me:one%40two@db.invalid"},
                         {"DB_PASSWORD", "thrée/four"},
                         {"CONFIG", R"({"password": "five-six"})"},
                         {"ODBC", "Server=s;Password=seven-eight"}});
  EXPECT_EQ(redact(R"(one@two thr%C3%A9e%2Ffour thr\u00e9e/four five-six seven-eight)"),
            "<redacted> <redacted> <redacted> <redacted> <redacted>");
}

RC_GTEST_PROP(Secrets, AreMaskedHoweverTheyWereQuotedOrCut, ()) {
  const std::string secret = cat("XYZ", any_text_of("XYZ'\"\\ \n\t@/"), "ZYX");
  const Redactor redact({{"MY_TOKEN", secret}});
  const std::string padding(any_between(0, 70), '-');
  for (const std::string& text : {secret, quote_words({secret}), Json(secret).dump(), excerpt(padding + secret)})
    RC_ASSERT(redact(text).find_first_of("XYZ") == std::string::npos);
}

TEST(ScratchFolders, KnowARemoteMountByItsType) {
  const std::string mounts = "a / fuse.overlay rw\nb /gcs fuse.gcsfuse rw\nc /gcs/fast tmpfs rw\nd /home nfs4 rw\n";
  for (const char* path : {"/gcs", "/gcs/tmp", "/home/me/"}) EXPECT_TRUE(is_remote(path, mounts)) << path;
  for (const char* path : {"/tmp", "/gcs2", "/gcs/fast/tmp"}) EXPECT_FALSE(is_remote(path, mounts)) << path;
}

RC_GTEST_PROP(MetricsLines, SkimmedOrTornGiveEachMetricsLatestValue, ()) {
  const ScratchFolder folder("/tmp");
  std::map<std::string, double> latest;
  std::string text;
  for (int runs = any_between(1, 6); runs > 0; --runs) {
    const std::string name = cat('m', any_between(0, 3));
    const std::string torn = R"({"torn": 0.5})";
    text += torn.substr(0, any_between(0, 12));
    const int lines = any_between(0, 1) == 0 ? 1 : any_between(1, 9000);
    for (int value = 1; value <= lines; ++value) text += cat("{\"", name, "\": ", value, "}\n");
    latest[name] = lines;
  }
  write_file(folder.path() / "lines", text);
  MetricsFiles files(folder.path() / "lines");
  files.refresh();
  MetricsReader reader(files, [](const std::string& /*warning*/) {});
  std::map<std::string, double> found;
  while (const auto metrics = reader.next(MetricsReader::Mode::skim, true)) {
    for (const Metric& metric : *metrics) found[metric.name] = metric.value;
  }
  RC_ASSERT(found == latest);
}

Message any_message() {
  if (any_between(0, 1) == 0)
    return message::Contribute{{any_between(0, 9), 1}, any_text_of("ab/"), {1, 2}, *rc::gen::arbitrary<std::string>()};
  Roster roster;
  roster.trainers.resize(any_between(0, 3), {.address = any_text_of("127."), .ports = {1, 2, 3}});
  return message::Start{std::make_shared<const Roster>(roster)};
}

RC_GTEST_PROP(Wire, FramesSurviveAnySplit, ()) {
  const Message message = any_message();
  const std::string frame = wire::frame(message);
  std::string_view part = std::string_view(frame).substr(0, any_between(0, static_cast<int>(frame.size()) - 1));
  RC_ASSERT(!wire::unframe(part, frame.size()).has_value());
  std::string_view whole = frame;
  RC_ASSERT(wire::frame(wire::decode<Message>(wire::unframe(whole, frame.size()).value_or(""))) == frame);
  RC_ASSERT(whole.empty());
}

RC_GTEST_PROP(Wire, DamagedMessagesAreRefusedOrWhole, ()) {
  const std::string whole = wire::encode(any_message());
  const std::string bytes = any_between(0, 3) == 0 ? whole : damaged(whole);
  std::string again;
  const std::string error = error_of([&] { again = wire::encode(wire::decode<Message>(bytes)); });
  if (bytes == whole) RC_ASSERT(again == whole);
  if (error.empty()) RC_ASSERT(again.size() == bytes.size());
}

using handshake::Doubt;

TEST(Handshake, NeedsTheSameTokenAndNeverCarriesIt) {
  const handshake::Identity ours{"correct horse"};
  const auto challenge = handshake::challenge("127.0.0.1");
  const auto response = handshake::respond(ours, challenge);
  const auto verdict = handshake::judge(ours, challenge, response);
  EXPECT_EQ(handshake::doubt_after(ours, challenge, response, verdict), Doubt::none);
  EXPECT_EQ(handshake::judge({}, challenge, response).doubt, Doubt::token);
  EXPECT_EQ(handshake::judge(ours, handshake::challenge("127.0.0.1"), response).doubt, Doubt::token) << "a replay";
  EXPECT_EQ(handshake::doubt_after(ours, challenge, response, {Doubt::none, response.proof}), Doubt::token)
      << "a reflection";
  EXPECT_FALSE(contains(wire::encode(challenge) + wire::encode(response) + wire::encode(verdict), ours.token));
  EXPECT_THAT(handshake::version_mismatch(wire::encode(std::string("muster/1"))), HasSubstr("one version of Muster"));
}

handshake::Identity as_user(const std::string& user) {
  struct Authority final : handshake::UserAuthority {
    [[nodiscard]] std::string sign(const std::string& payload) const override { return user + payload; }
    [[nodiscard]] bool is_signed_by_own_user(const std::string& credential, const std::string& payload) const override {
      return credential == sign(payload);
    }
    std::string user;
  };
  const auto authority = std::make_shared<Authority>();
  authority->user = user;
  return {.authority = authority};
}

TEST(Handshake, BothSidesProveTheSameUserAnewEachTime) {
  const handshake::Identity ours = as_user("1000");
  const auto challenge = handshake::challenge("127.0.0.1");
  const auto response = handshake::respond(ours, challenge);
  auto verdict = handshake::judge(ours, challenge, response);
  EXPECT_EQ(handshake::doubt_after(ours, challenge, response, verdict), Doubt::none);
  for (const handshake::Identity& stranger : {as_user("1001"), handshake::Identity{}}) {
    auto theirs = handshake::respond(stranger, challenge);
    EXPECT_EQ(handshake::judge(ours, challenge, theirs).doubt, Doubt::user);
    theirs.credential = response.credential;
    EXPECT_EQ(handshake::judge(ours, challenge, theirs).doubt, Doubt::user) << "a replay";
  }
  verdict.credential.clear();
  EXPECT_EQ(handshake::doubt_after(ours, challenge, response, verdict), Doubt::user) << "a false leader";
}

TEST(Pmi1, MapsUnevenNodes) { EXPECT_EQ(Pmi1Server::process_mapping({2, 2, 1}), "(vector,(0,2,2),(2,1,1))"); }

TEST(LinePattern, FindsItsGroupAnywhereInALongLineOfAnyBytes) {
  const LinePattern pattern(R"(.*step (\d+))");
  EXPECT_EQ(pattern.find_in(std::string(1'000'000, '\xff') + "step 12"), "12");
  EXPECT_EQ(pattern.find_in("no step"), std::nullopt);
  EXPECT_EQ(LinePattern(R"(^\p{L}{4} (\d+))").find_in("\u00fcber 7"), "7");
}

TEST(LinePattern, AHugeOneIsUsedOrRefused) {
  EXPECT_EQ(LinePattern(std::string(50'000, 'a') + "|b").find_in("b"), "");
  EXPECT_THAT(error_of([] { LinePattern(std::string(100'000, '(')); }), HasSubstr("no regular expression"));
}

}  // namespace
}  // namespace muster
