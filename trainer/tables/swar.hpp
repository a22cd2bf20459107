// Text as machine words, several letters at a time. A branch for each letter could not be predicted.
#pragma once

#include <emmintrin.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace muster::tables::swar {

static_assert(std::endian::native == std::endian::little);

__extension__ using Wide = unsigned __int128;

/// The functions here may read this many bytes, however short their text is.
constexpr std::size_t reach = 64;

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

/// A bit for each of 64 letters, set where it is `letter`.
inline std::uint64_t places_of(char letter, const char* text) {
  std::uint64_t places = 0;
#pragma GCC unroll 4
  for (std::size_t at = 0; at < reach; at += sizeof(__m128i)) {
    const __m128i matches =
        _mm_cmpeq_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(text + at)), _mm_set1_epi8(letter));
    places |= static_cast<std::uint64_t>(_mm_movemask_epi8(matches)) << at;
  }
  return places;
}

inline int trailing_zeros(std::uint64_t word) { return std::countr_zero(word); }
inline int trailing_zeros(Wide word) {
  const auto low = static_cast<std::uint64_t>(word);
  return low != 0 ? trailing_zeros(low) : 64 + trailing_zeros(static_cast<std::uint64_t>(word >> 64U));
}

// Neighbours are joined into numbers of two digits, then four, then eight.
inline std::int64_t eight_digits(std::uint64_t digits) {
  digits = (digits * 10 + (digits >> 8U)) & 0x00FF00FF00FF00FFU;
  digits = (digits * 100 + (digits >> 16U)) & 0x0000FFFF0000FFFFU;
  return static_cast<std::uint32_t>(digits * 10000 + (digits >> 32U));
}

template <class Word>
double unsigned_decimal(std::string_view text, char decimal) {
  // Both these and the digits are exact as doubles, so the quotient is rounded as a full parser would.
  static constexpr std::array<double, 16> powers = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  constexpr std::size_t half = 4 * sizeof(Word);
  Word digits = (load<Word>(text.data()) ^ repeated<Word>('0')) << 8 * (sizeof(Word) - text.size());  // Leading zeros.
  std::size_t decimals = 0;
  if (const Word marks = ((digits + repeated<Word>(0x76)) | digits) & repeated<Word>(0x80); marks != 0) {
    decimals = sizeof(Word) - 1 - trailing_zeros(marks) / 8;
    if ((marks & (marks - 1)) != 0 || decimals == 0 || text[text.size() - 1 - decimals] != decimal) return NAN;
    digits = (digits & ~((marks << 1U) - 1)) | (digits & ((marks >> 7U) - 1)) << 8U;  // Closes the mark's gap.
  }
  const std::int64_t first = eight_digits(digits);
  return static_cast<double>(sizeof(Word) == 8 ? first : first * 100'000'000 + eight_digits(digits >> half)) /
         powers[decimals];
}

/// The like of -12.5, with up to 15 letters after the sign. NaN for all else.
inline double short_decimal(std::string_view text, char decimal) {
  if (text.empty()) return NAN;
  const auto minus = static_cast<std::uint64_t>(text.front() == '-');
  text.remove_prefix(minus);
  if (text.size() - 1 >= sizeof(Wide) - 1) return NAN;
  const double value =
      text.size() <= 8 ? unsigned_decimal<std::uint64_t>(text, decimal) : unsigned_decimal<Wide>(text, decimal);
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) | minus << 63U);
}

}  // namespace muster::tables::swar
