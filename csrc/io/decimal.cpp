#include "io/decimal.hpp"

#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "base/platform.hpp"

namespace fastsvm::io {
namespace {

// Integers up to 2^53 and these powers are exact doubles, so their product or quotient is
// correctly rounded (Clinger, 1990).
constexpr std::uint64_t kExactInteger = std::uint64_t{1} << 53;
constexpr int kExactPower = 22;
constexpr double kPowersOfTen[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                   1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                   1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
// Any 19 digits fit in 64 bits.
constexpr int kSafeDigits = 19;

// libc++ lacks <charconv> for doubles, and where it exists it gives no value out of range.
double convert(const char* first, const char* last) {
  double value;
#ifdef __cpp_lib_to_chars
  if (std::from_chars(first, last, value).ec == std::errc{}) return value;
#endif
  const std::string text(first, last);
  platform::with_decimal_point([&] { value = std::strtod(text.c_str(), nullptr); });
  return value;
}

const char* accumulate_digits(const char* p, std::uint64_t& number) {
  for (; is_digit(*p); ++p) number = number * 10 + static_cast<unsigned>(*p - '0');
  return p;
}

}  // namespace

const char* read_decimal(const char* text, double& value) {
  const bool negative = *text == '-';
  const char* const first = text + (negative || *text == '+');
  std::uint64_t mantissa = 0;
  const char* p = accumulate_digits(first, mantissa);
  std::int64_t digits = p - first, power = 0;
  if (*p == '.') {
    const char* const fraction = p + 1;
    p = accumulate_digits(fraction, mantissa);
    power = fraction - p;
    digits -= power;
  }
  if (digits == 0) return nullptr;
  bool exact = digits <= kSafeDigits && mantissa <= kExactInteger;
  if (*p == 'e' || *p == 'E') {
    const bool down = p[1] == '-';
    const char* const start = p + 1 + (down || p[1] == '+');
    std::uint64_t exponent = 0;
    p = accumulate_digits(start, exponent);
    if (p == start) return nullptr;
    exact = exact && p - start <= 3;
    if (exact) power += (down ? -1 : 1) * static_cast<std::int64_t>(exponent);
  }
  if (exact && std::abs(power) <= kExactPower) {
    value = static_cast<double>(static_cast<std::int64_t>(mantissa));
    if (power != 0) value = power < 0 ? value / kPowersOfTen[-power] : value * kPowersOfTen[power];
  } else {
    value = convert(first, p);
  }
  value = std::copysign(value, negative ? -1.0 : 1.0);
  return p;
}

void append_decimal(std::string& text, double value) {
  char digits[32];
  // Whole numbers never take an exponent: LIBSVM reads labels in a model file as C integers.
  if (value != 0 && std::abs(value) < 1e15 && value == std::trunc(value)) {
    const auto whole = static_cast<std::int64_t>(value);
    text.append(digits, std::to_chars(digits, digits + sizeof digits, whole).ptr - digits);
    return;
  }
#ifdef __cpp_lib_to_chars
  text.append(digits, std::to_chars(digits, digits + sizeof digits, value).ptr - digits);
#else
  platform::with_decimal_point([&] {
    std::snprintf(digits, sizeof digits, "%.15g", value);
    if (std::strtod(digits, nullptr) != value) std::snprintf(digits, sizeof digits, "%.17g", value);
  });
  text += digits;
#endif
}

void append_rounded(std::string& text, double value, int precision) {
  char digits[32];
#ifdef __cpp_lib_to_chars
  const auto format = std::chars_format::general;
  text.append(digits,
              std::to_chars(digits, digits + sizeof digits, value, format, precision).ptr - digits);
#else
  platform::with_decimal_point(
      [&] { std::snprintf(digits, sizeof digits, "%.*g", precision, value); });
  text += digits;
#endif
}

}  // namespace fastsvm::io
