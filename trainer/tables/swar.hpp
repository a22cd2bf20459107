// SWAR, or "SIMD within a register": text is loaded into machine words and worked on several letters at a time.
// Fields differ in length, so a loop with a branch for each letter would be mispredicted about once in every field.
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace muster::tables::swar {

// The first letter of a text must land in the lowest byte of a word.
static_assert(std::endian::native == std::endian::little);

__extension__ using Wide = unsigned __int128;

/// The functions here may read this many bytes, however short their text is.
constexpr std::size_t reach = 64;

/// A word that has `byte` in each of its bytes.
template <class Word>
constexpr Word repeated(unsigned char byte) {
  return ~Word{0} / 0xFF * byte;
}

template <class Word>
Word load(const char* text) {
  Word word = 0;
  std::memcpy(&word, text, sizeof word);
  return word;
}

/// places_of() for any processor, eight letters at a time.
inline std::uint64_t portable_places_of(char letter, const char* text) {
  constexpr auto low_bits = repeated<std::uint64_t>(0x7F);
  // Multiplying by this moves bit 0 of byte i to bit 56 + i, for all eight bytes at once.
  constexpr std::uint64_t gather = 0x0102040810204080U;
  const auto wanted = repeated<std::uint64_t>(static_cast<unsigned char>(letter));
  std::uint64_t places = 0;
  for (std::size_t at = 0; at < reach; at += sizeof(std::uint64_t)) {
    const std::uint64_t differences = load<std::uint64_t>(text + at) ^ wanted;
    // Adding 0x7F to a byte's low seven bits sets its top bit unless they are all 0, and never carries further.
    const std::uint64_t nonzero = ((differences & low_bits) + low_bits) | differences;
    const std::uint64_t matches = (~nonzero & ~low_bits) >> 7U;  // 1 in each byte that is the letter
    const std::uint64_t eight_places = (matches * gather) >> 56U;
    places |= eight_places << at;
  }
  return places;
}

/// Returns a bit for each of the 64 letters at `text`. Bit i is set if text[i] is `letter`.
inline std::uint64_t places_of(char letter, const char* text) {
#ifdef __SSE2__
  const __m128i wanted = _mm_set1_epi8(letter);
  std::uint64_t places = 0;
#pragma GCC unroll 4
  for (std::size_t at = 0; at < reach; at += sizeof(__m128i)) {
    const __m128i letters = _mm_loadu_si128(reinterpret_cast<const __m128i*>(text + at));
    const __m128i matches = _mm_cmpeq_epi8(letters, wanted);
    places |= static_cast<std::uint64_t>(_mm_movemask_epi8(matches)) << at;
  }
  return places;
#else
  return portable_places_of(letter, text);
#endif
}

inline int trailing_zeros(std::uint64_t word) { return std::countr_zero(word); }
inline int trailing_zeros(Wide word) {
  const auto low = static_cast<std::uint64_t>(word);
  if (low != 0) return trailing_zeros(low);
  const auto high = static_cast<std::uint64_t>(word >> 64U);
  return 64 + trailing_zeros(high);
}

/// The number that eight digits spell, given one in each byte. Each line joins neighbours into numbers twice as long:
/// 1 2 3 4 5 6 7 8 becomes 12 34 56 78, then 1234 5678, and then 12345678.
inline std::int64_t eight_digits(std::uint64_t digits) {
  digits = (digits * 10 + (digits >> 8U)) & 0x00FF00FF00FF00FFU;
  digits = (digits * 100 + (digits >> 16U)) & 0x0000FFFF0000FFFFU;
  return static_cast<std::uint32_t>(digits * 10000 + (digits >> 32U));
}

/// Reads digits with at most one decimal mark among them, if they fit one Word. Returns NaN for any other text.
/// For "12.5", followed in memory by ",abc", the bytes of the word are, from the lowest:
///
///   loaded             '1' '2' '.' '5' ',' 'a' 'b' 'c'
///   XOR with '0'        1   2   1E  5   1C  51  52  53    Digits become their values, and all else more than 9.
///   shifted up          0   0   0   0   1   2   1E  5     What followed the text is gone, and zeros lead.
///   non-digits          0   0   0   0   0   0   80  0     One byte is above the mark, so there is one decimal.
///   without the mark    0   0   0   0   0   1   2   5
///
/// The result is 125 / 10. An integer of up to 15 digits and a power of ten up to 1e15 are both exact as doubles, so
/// the division is the only rounding, and gives the same double as a full parser.
template <class Word>
double unsigned_decimal(std::string_view text, char decimal) {
  static constexpr std::array<double, 16> powers_of_ten = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                           1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  const Word values = load<Word>(text.data()) ^ repeated<Word>('0');
  const std::size_t spare_bytes = sizeof(Word) - text.size();
  Word digits = values << (8 * spare_bytes);

  // Adding 0x76 sets the top bit of a byte that is 10 or more. The OR covers bytes whose top bit was set already.
  const Word non_digits = ((digits + repeated<Word>(0x76)) | digits) & repeated<Word>(0x80);
  std::size_t decimals = 0;
  if (non_digits != 0) {
    decimals = sizeof(Word) - 1 - trailing_zeros(non_digits) / 8;
    const bool are_several = (non_digits & (non_digits - 1)) != 0;
    if (are_several || decimals == 0 || text[text.size() - 1 - decimals] != decimal) return NAN;
    const Word before_mark = digits & ((non_digits >> 7U) - 1);
    const Word after_mark = digits & ~((non_digits << 1U) - 1);
    digits = (before_mark << 8U) | after_mark;
  }

  std::int64_t integer = eight_digits(static_cast<std::uint64_t>(digits));
  if constexpr (sizeof(Word) > sizeof(std::uint64_t)) {
    const std::int64_t last_eight = eight_digits(static_cast<std::uint64_t>(digits >> 64U));
    integer = integer * 100'000'000 + last_eight;
  }
  return static_cast<double>(integer) / powers_of_ten[decimals];
}

/// Reads a plain number such as -12.5, with up to 15 letters after the sign. Returns NaN for any other text.
inline double short_decimal(std::string_view text, char decimal) {
  constexpr std::size_t longest = sizeof(Wide) - 1;
  if (text.empty()) return NAN;
  // Signs come at random in real data, so the sign is taken off and put back by arithmetic and not by a branch.
  const auto minus = static_cast<std::uint64_t>(text.front() == '-');
  text.remove_prefix(minus);
  if (text.empty() || text.size() > longest) return NAN;
  double magnitude = 0;
  if (text.size() <= sizeof(std::uint64_t)) {
    magnitude = unsigned_decimal<std::uint64_t>(text, decimal);
  } else {
    magnitude = unsigned_decimal<Wide>(text, decimal);
  }
  const std::uint64_t sign_bit = minus << 63U;
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(magnitude) | sign_bit);
}

}  // namespace muster::tables::swar
