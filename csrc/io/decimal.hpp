// Doubles as decimal text: correctly rounded in both directions, whatever the process's locale.
#pragma once

#include <string>

namespace fastsvm::io {

inline bool is_digit(char c) { return static_cast<unsigned char>(c - '0') < 10; }

// Reads [sign] digits [. digits] [e [sign] digits] from text that a non-digit ends. Returns the end
// of the number, or null if there is none. A number too large for a double reads as infinity.
const char* read_decimal(const char* text, double& value);

// Appends a short form of a finite value, which read_decimal turns into the same bits.
void append_decimal(std::string& text, double value);

// Appends a finite value as printf's %.*g does, for 1 to 17 digits.
void append_rounded(std::string& text, double value, int precision);

}  // namespace fastsvm::io
