#include "base/words.hpp"
#include "frameworks/launchers/find.hpp"
#include "frameworks/launchers/known.hpp"
#include "frameworks/launchers/per_node.hpp"
#include "frameworks/launchers/programs.hpp"
#include "frameworks/launchers/shell_syntax.hpp"
#include "generators.hpp"
#include "support.hpp"

namespace muster::frameworks {
namespace {

std::string launcher_in(const Strings& command, const fs::path& folder = "") {
  return read_command(command, folder).launcher.value_or(Launcher{}).name;
}

TEST(FindLauncher, LooksBehindWrappers) {
  for (const char* line :
       {"env A=1 /opt/bin/torchrun t.py", "python3 -u -m torch.distributed.run t.py", "python /opt/bin/torchrun t.py",
        "uv run --frozen --with deepspeed torchrun t.py", "conda run --no-capture-output -n deepspeed torchrun t.py",
        "timeout -s INT 1h nice -n 5 numactl -l taskset -c 0-7 torchrun t.py", "poetry run -- torchrun t.py",
        "gosu app torchrun t.py", "setpriv --reuid 1000 --clear-groups torchrun t.py",
        "nohup bash -e -o pipefail -c 'torchrun t.py'"}) {
    EXPECT_EQ(launcher_in(split_words(line)), "torchrun") << line;
  }
}

TEST(FindLauncher, IsNotFooledByANameAmongTheArguments) {
  for (const char* line : {"python train.py torchrun", "conda run -n deepspeed python t.py", "uv add deepspeed",
                           "uv run --extra deepspeed t.py", "timeout 5 echo torchrun",
                           "nohup ./solver --mode deepspeed", "python -c torchrun", "python deepspeed.py",
                           "python -m ds --lr 3", "python -m deepspeed", "fabric consolidate a", "./mpirun.sh",
                           "accelerate config", "tune run recipe --config a.yaml", "torchrun --help"}) {
    EXPECT_EQ(launcher_in(split_words(line)), "") << line;
  }
}

TEST(FindLauncher, CountsOneThatEveryWayThroughAScriptLeadsTo) {
  for (const char* script :
       {"cd src && exec torchrun t.py",
        "pip install x\r\nA=$(date +'%s (%Z)') \\\r\n  torchrun t.py 2>&1 | tee log\r\n",
        "if [ $N = 1 ]; then torchrun a; elif x; then torchrun b; else torchrun c; fi",
        "if ! torchrun t.py; then exit 1; fi", "for s in 1 2; do\n torchrun t.py\ndone",
        "train() {\n torchrun t.py\n}\ntrain", "function f { torchrun t; }; f",
        "RUN=\"torchrun \\\n --nnodes 2\"\nCMD=\"$RUN t.py\"\neval $CMD", "CMD=(torchrun t.py)\n\"${CMD[@]}\"",
        "cd src || exit\n[ -d data ] || { echo none; exit 1; }\ntorchrun t.py", "exec > >(tee log) 2>&1\ntorchrun t.py",
        "case $1 in a) X=1 ;; *) X=2 ;; esac; torchrun t.py", "echo a#b $#; (cd src; torchrun t.py)",
        "cd src && torchrun t.py || exit 1", "for ((i=0; i<2; i++)); do torchrun t.py; done"}) {
    EXPECT_EQ(launcher_in({"bash", "-c", script}), "torchrun") << script;
  }
}

TEST(FindLauncher, DoesNotCountOneThatTheScriptMayNotComeTo) {
  for (const char* script :
       {"# torchrun t.py\npython t.py", "echo 'a; torchrun t.py'", "cat <<-'END'\n\ttorchrun t.py\n\tEND\npython t.py",
        "if [ -n \"$DDP\" ]; then torchrun t.py; else python t.py; fi",
        "if a; then torchrun t; elif b; then torchrun t; fi", "[ -n \"$DDP\" ] && cd a && torchrun t.py",
        "python t.py || torchrun t.py", "f() { torchrun t.py; }; python t.py",
        "[ -n \"$RANK\" ] && exec python t.py; torchrun t.py", "if a; then python t.py; exit; fi; torchrun t.py",
        "case $1 in torchrun) torchrun t.py ;; esac", "RUN=torchrun; [ $N = 1 ] && RUN=python; $RUN t.py",
        "which torchrun", "USAGE=\"\ntorchrun t.py\n\"", "exit 0\ntorchrun t.py", "$USE_DDP && torchrun t.py",
        "(( GPUS > 1 )) && torchrun t.py", "nvidia-smi && torchrun t.py | tee log || python t.py",
        "mpirun -np 1 ./prepare; python t.py"}) {
    EXPECT_EQ(launcher_in({"bash", "-c", script}), "") << script;
  }
}

CommandFacts facts_of(const std::string& script) { return read_command({"sh", "-c", script}, ""); }

TEST(ReadCommand, KnowsTheLaunchersThatOnlyRank0Runs) {
  const char* script = R"(
    [ $RANK = 0 ] && cd . && torchrun a.py
    if [[ "${NODE_RANK:-0}" -eq 0 ]]; then gosu me deepspeed b.py; touch done; else torchrun other.py; fi
    if [ $MODE = 0 ]; then torchrun any.py; fi
    if (( RANK == 0 )); then torchrun c.py; fi
    torchrun c.py)";
  EXPECT_EQ(facts_of(script).for_rank_0, (Strings{"torchrun a.py", "deepspeed b.py"}));
}

TEST(ReadCommand, ATaskRunnerCountsIfTheCommandEndsInIt) {
  EXPECT_EQ(read_command({"uv", "run", "/usr/bin/make", "train"}, "").task_runner, "make");
  EXPECT_EQ(facts_of("cd src && just train 2>&1 | tee log").task_runner, "just");
  EXPECT_EQ(facts_of("make -C extension; python t.py").task_runner, "");
  EXPECT_EQ(facts_of("./task").task_runner, "");
}

TEST(ReadCommand, AScriptNeedsRankOnlyIfItHasNoneOfItsOwn) {
  EXPECT_TRUE(facts_of("torchrun --nnodes ${WORLD_SIZE} t.py").needs_rank);
  for (const char* script : {"torchrun --node_rank ${RANK:-0} t.py", "RANK=0; echo $RANK", "echo $NODE_RANK"})
    EXPECT_FALSE(facts_of(script).needs_rank) << script;
}

TEST(FindLauncher, FollowsScriptsThatCallScripts) {
  const ScratchFolder folder("");
  make_folder(folder.path() / "jobs");
  write_file(folder.path() / "jobs/outer.sh", "source \"$(dirname \"$0\")/middle.sh\"\n");
  write_file(folder.path() / "jobs/middle.sh", "cd jobs\n./inner\n");
  write_file(folder.path() / "jobs/inner", "#!/usr/bin/env bash\naccelerate launch t.py\n");
  write_file(folder.path() / "circle.sh", "sh circle.sh\nsh circle.sh\n");
  write_file(folder.path() / "worker.py", "dist.init_process_group()\n");
  EXPECT_EQ(launcher_in({"sh", "jobs/outer.sh"}, folder.path()), "accelerate launch");
  write_file(folder.path() / "entrypoint.sh", "mkdir -p out\nexec gosu app \"$@\"\n");
  EXPECT_EQ(launcher_in({"sh", "entrypoint.sh", "torchrun", "t.py"}, folder.path()), "torchrun");
  EXPECT_EQ(launcher_in({"sh", "entrypoint.sh", "python", "t.py", "torchrun"}, folder.path()), "");
  EXPECT_EQ(launcher_in({"sh", "circle.sh"}, folder.path()), "");
  EXPECT_EQ(launcher_in({"sh", "-c", "python worker.py; torchrun t.py"}, folder.path()), "");
}

TEST(ShellSyntax, ReadsBackAnyWordsThatWereQuoted) {
  EXPECT_TRUE(rc::check([] {
    const auto words = *rc::gen::nonEmpty(rc::gen::container<Strings>(rc::gen::string<std::string>()));
    const auto commands = shell_commands(cat("true # ; a\n", quote_words(words), " >log 2>&1 && true"));
    RC_ASSERT(commands.size() == 3U);
    RC_ASSERT(commands[1].words == words);
  }));
}

TEST(ShellSyntax, NoScriptIsAnError) {
  const Strings pieces = {"if", "then",     "elif", "else", "fi",  "case",     "esac", "{",  "}",      "(",    ")",
                          "()", "function", "$(",   "${",   "`",   "'",        "\"",   "\\", "\n",     " ",    " ",
                          ";",  "&&",       "<<",   ">",    "&",   "=",        "$A",   "A=", "export", "exec", "sh",
                          "-c", "python",   "-m",   "uv",   "run", "torchrun", "tune", "2"};
  EXPECT_TRUE(rc::check([&] {
    const std::string script =
        join(*rc::gen::container<Strings>(rc::gen::elementOf(pieces)), *rc::gen::element("", " "));
    RC_ASSERT(launcher_in({"sh", "-c", "accelerate launch t.py\n" + script}) == "accelerate launch");
    RC_ASSERT(contains(script, "torchrun") || contains(script, "tune") || launcher_in({"sh", "-c", script}).empty());
  }));
}

const LauncherCluster second_of_two = {.node = 1,
                                       .procs_by_node = {4, 4},
                                       .gpus = 4,
                                       .address = "a.invalid",
                                       .port = 5000,
                                       .own_address = "b.invalid",
                                       .scratch = "s"};

Correction corrected(const std::string& line, const LauncherCluster& cluster = second_of_two,
                     const Environment& env = {}) {
  const Strings command = split_words(line);
  return correct_launcher(read_command(command, "").launcher.value(), command, env, cluster);
}

std::string corrected_line(const std::string& line, const LauncherCluster& cluster = second_of_two) {
  return quote_words(corrected(line, cluster).arguments);
}

TEST(Torchrun, ItsClusterIsReplacedInEverySpelling) {
  EXPECT_EQ(corrected_line("torchrun --nnode=1:4 --node-rank 0 --master_p 1 --nproc 2 -m t --standalone"),
            "torchrun --nnodes 2 --node_rank 1 --master_port 5000 --nproc 2 -m t --standalone");
  EXPECT_EQ(corrected_line("uv run torchrun --rdzv-backend=c10d --rdzv_endpoint b:1 --rdzv_id 7 --tee 3 t.py"),
            "uv run torchrun --tee 3 t.py");
  EXPECT_EQ(corrected_line("torchrun --nnodes --node_rank= --nproc_per_node t.py a"),
            "torchrun --nnodes 2 --node_rank 1 --nproc_per_node 4 t.py a");
  EXPECT_EQ(corrected_line("tune run --nproc_per_node 2 recipe --config c"),
            "tune run --nproc_per_node 2 --rdzv_endpoint a.invalid:5000 recipe --config c");
}

TEST(Torchrun, IsLeftAsItIsWhereItIsRightForOneNode) {
  const std::string line = "torchrun --standalone --nproc_per_node 2 t.py";
  EXPECT_EQ(corrected_line(line, {.procs_by_node = {4}}), line);
  EXPECT_EQ(corrected_line(line, {.procs_by_node = {4}, .is_count_binding = true}),
            "torchrun --standalone --nproc_per_node 4 t.py");
}

TEST(Torchrun, ItsOwnRestartsGetARendezvousThatTellsTheOtherNodes) {
  EXPECT_EQ(corrected_line("torchrun --standalone --max-restarts 2 --rdzv-conf timeout=9 t.py"),
            "torchrun --max-restarts 2 --rdzv_conf timeout=9,is_host=false --rdzv_backend c10d --rdzv_endpoint "
            "a.invalid:5000 --rdzv_id muster --local_addr b.invalid t.py");
  EXPECT_EQ(corrected_line("torchrun --node_rank 0 --max_restarts 2 t.py"),
            "torchrun --node_rank 1 --max_restarts 2 t.py");
}

TEST(Fabric, ItsFlagsAreFoundAfterTheScriptToo) {
  EXPECT_EQ(corrected_line("fabric run t.py --lr 1 --num-nodes 1 --devices=2"),
            "fabric run --num_nodes 2 --devices=2 --node_rank 1 --main_address a.invalid --main_port 5000 t.py --lr 1");
}

TEST(Accelerate, ItsCountIsForTheMachinesThatItWasWrittenFor) {
  const auto total_for = [](const std::string& flags) {
    const Strings words = corrected(cat("accelerate launch ", flags, " t.py")).arguments;
    return *(std::ranges::find(words, "--num_processes") + 1);
  };
  EXPECT_EQ(total_for(""), "8");
  EXPECT_EQ(total_for("--num_processes 4"), "8");
  EXPECT_EQ(total_for("--num_processes 8"), "8");
  EXPECT_EQ(total_for("--num_processes 8 --num_machines 4"), "4");
  EXPECT_EQ(total_for("--gpu_ids 0,1,2"), "6");
}

TEST(Accelerate, ItsFileKeepsItsSayOnTheMode) {
  const ScratchFolder home("");
  make_folder(home.path() / "accelerate");
  const auto arguments_with = [&](const std::string& config) {
    write_file(home.path() / "accelerate/default_config.yaml", config);
    return join(corrected("accelerate launch t.py", second_of_two, {{"HF_HOME", home.path()}}).arguments, " ");
  };
  using testing::HasSubstr;
  EXPECT_THAT(corrected_line("accelerate launch t.py"), HasSubstr("--multi_gpu"));
  EXPECT_THAT(arguments_with("distributed_type: 'NO'"), HasSubstr("--multi_gpu"));
  EXPECT_THAT(arguments_with("distributed_type: FSDP\nrdzv_backend: c10d"),
              testing::EndsWith("5000 --rdzv_backend static t.py"));
  EXPECT_THAT(arguments_with(R"({"distributed_type": "DEEPSPEED"})"),
              testing::EndsWith("5000 --deepspeed_multinode_launcher standard t.py"));
  EXPECT_THAT(arguments_with("distributed_type: MULTI_CPU"), HasSubstr("--module torch.distributed.run --nnodes=2"));
}

TEST(Accelerate, WithoutAModeItsCountIsNotTrusted) {
  EXPECT_THAT(
      corrected_line("accelerate launch --num_processes 2 t.py", {.procs_by_node = {2}, .is_count_binding = true}),
      testing::HasSubstr("--multi_gpu"));
}

TEST(DeepSpeed, EachNodeKeepsItsOwnCount) {
  const ScratchFolder folder("");
  write_file(folder.path() / "hosts", "# two hosts\r\na slots=4\r\n\r\nb\tslots=2\r\n");
  const auto hosts_for = [](const std::string& flags, int node) {
    return corrected(cat("deepspeed ", flags, " t.py"), {.node = node, .procs_by_node = {8, 8}}).files.begin()->second;
  };
  const std::string hostfile = cat("--hostfile ", folder.path().native());
  for (const int node : {0, 1}) {
    EXPECT_EQ(hosts_for(hostfile + "/hosts", node), "node-0 slots=4\nnode-1 slots=2\n");
    EXPECT_EQ(hosts_for(hostfile + "/hosts --exclude b:1", node), "node-0 slots=4\nnode-1 slots=1\n");
    EXPECT_EQ(hosts_for("--include a:0@b:0,1,2", node), "node-0 slots=1\nnode-1 slots=3\n");
  }
}

TEST(DeepSpeed, GetsAHostFileAndKeepsItsDevices) {
  const std::string cluster =
      "--hostfile s/hostfile-5000 --no_ssh --node_rank 1 --master_addr a.invalid --master_port 5000";
  EXPECT_EQ(corrected_line("deepspeed --num_nodes=1 --num_gpus 2 t.py"), cat("deepspeed ", cluster, " t.py"));
  EXPECT_EQ(corrected("deepspeed --num_gpus 2 t.py").files.at("s/hostfile-5000"), "node-0 slots=2\nnode-1 slots=2\n");
  EXPECT_EQ(corrected("deepspeed t.py", {.procs_by_node = {8, 1}, .port = 1}).files.begin()->second,
            "node-0 slots=8\nnode-1 slots=1\n");
  EXPECT_EQ(corrected_line("deepspeed -i localhost:2,3 t.py"),
            cat("deepspeed --include node-0:0,1@node-1:2,3 ", cluster, " t.py"));
  EXPECT_THAT(corrected("deepspeed t.py", second_of_two, {{"CUDA_VISIBLE_DEVICES", "4,5,6,7"}}).arguments,
              testing::Contains("node-0:0,1,2,3@node-1:4,5,6,7"));
}

TEST(DeepSpeed, AScriptForItsOtherLaunchersGetsNoLocalRank) {
  EXPECT_THAT(corrected("deepspeed --launcher OpenMPI t.py").arguments, testing::Contains("--no_local_rank"));
  EXPECT_THAT(corrected("deepspeed --launcher pdsh t.py").arguments,
              testing::Not(testing::Contains("--no_local_rank")));
}

TEST(DeepSpeed, ItsFileOfVariablesIsAppliedAsPeopleWriteIt) {
  const ScratchFolder home("");
  write_file(home.path() / "vars", "# NCCL=no\r\n\r\nHCA = mlx5_1\r\nOPTS=\"a=1 b\"\nPATH=/x:$PATH:${HCA}y\n");
  const Environment given = {{"HOME", home.path()}, {"DS_ENV_FILE", "vars"}, {"PATH", "/bin"}};
  const Environment env = corrected("deepspeed t.py", second_of_two, given).env;
  EXPECT_EQ((Strings{env.at("HCA"), env.at("OPTS"), env.at("PATH")}), (Strings{"mlx5_1", "a=1 b", "/x:/bin:mlx5_1y"}));
  EXPECT_FALSE(
      corrected("deepspeed t.py", {.procs_by_node = {2}, .is_count_binding = true}, given).env.contains("HCA"));
}

TEST(DeepSpeed, ItsWrappedStatusIsASignalOnlyIfItHasSaidSo) {
  const Strings output = {"[ERROR] [launch.py:325:sigkill_handler] ['python', 't.py'] exits with return code = -9"};
  EXPECT_EQ(read_deepspeed_signal(output, {.code = 247}), 9);
  EXPECT_EQ(read_deepspeed_signal(output, {.code = 1}), 0);
  EXPECT_EQ(read_deepspeed_signal({"done"}, {.code = 247}), 0);
}

TEST(Program, IsFoundBehindWrappersInterpretersAndLaunchers) {
  const auto program_of = [](const std::string& line) { return join(find_program(split(line, " ")), " "); };
  EXPECT_EQ(program_of("timeout 1h python3 -u train.py --lr 1"), "train.py --lr 1");
  EXPECT_EQ(program_of("python -m project.train --lr 1"), "project.train --lr 1");
  EXPECT_EQ(program_of("torchrun --node-rank 1 train.py --lr 1"), "train.py --lr 1");
  EXPECT_EQ(program_of("bash run.sh fast"), "run.sh fast");
  EXPECT_EQ(program_of("./trainer fast"), "./trainer fast");
}

}  // namespace
}  // namespace muster::frameworks
