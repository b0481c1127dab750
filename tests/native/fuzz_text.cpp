// A libFuzzer target for the LIBSVM text parser. Any input must be refused in printable words, or
// give sound rows that survive being written and read again. Numbers must read as strtod's do.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <stdexcept>

#include "check.hpp"
#include "io/decimal.hpp"
#include "io/text_rows.hpp"

namespace fastsvm::check {
namespace {

// The copy has no byte to spare, so that a read past the last line is caught.
void parse(io::RowParser& parser, const std::string& text) {
  const std::vector<char> exact(text.begin(), text.end());
  parser.parse(exact.data(), length(exact));
}

void check_number(const char* text) {
  double found;
  const char* end = io::read_decimal(text, found);
  if (!end) return;
  const double expected = std::strtod(std::string(text, end).c_str(), nullptr);
  require(std::memcmp(&found, &expected, sizeof found) == 0, "a number is rounded correctly");
  if (!std::isfinite(found)) return;
  char printed[32];
  std::snprintf(printed, sizeof printed, "%g", found);
  std::string rounded;
  io::append_rounded(rounded, found, 6);
  require(rounded == printed, "six digits are printf's");
}

void check_rows(const std::string& text, const io::Layout& layout, Index columns) {
  io::RowParser parser(layout, columns);
  try {
    parse(parser, text);
  } catch (const std::invalid_argument& error) {
    for (const char* c = error.what(); *c; ++c) require(*c >= 32 && *c < 127, "a cause is legible");
    require(parser.lines >= 1 && parser.lines <= std::count(text.begin(), text.end(), '\n'),
            "a fault has a line");
    return;
  }
  const Index rows = length(parser.row_ends);
  std::vector<Index> indptr{0}, indices(parser.indices.begin(), parser.indices.end());
  indptr.insert(indptr.end(), parser.row_ends.begin(), parser.row_ends.end());
  const auto is_nan = [](double target) { return std::isnan(target); };
  require(layout.labels == io::Labels::kListed
              ? std::count_if(parser.targets.begin(), parser.targets.end(), is_nan) == rows
              : length(parser.targets) == rows * layout.targets,
          "each row has its targets");
  if (layout.labels == io::Labels::kTable) {
    require(indices.empty() && indptr.back() <= parser.lines, "a table's rows have their lines");
    return;
  }
  require(indptr.back() == length(indices), "the last row ends with the entries");
  require(columns < 0 || parser.width <= columns, "the width is within its limit");
  for (Index row = 0; row < rows; ++row) {
    for (Index k = indptr[row], last = -1; k < indptr[row + 1]; last = indices[k++]) {
      require(last < indices[k] && indices[k] < parser.width, "columns ascend within the width");
      require(std::isfinite(parser.values[k]) && parser.values[k] != 0, "values are usable");
    }
  }
  if (layout.labels != io::Labels::kFinite) return;
  io::RowParser again(layout, columns);
  parse(again, io::format_rows(layout, rows, parser.targets.data(), indptr.data(), indices.data(),
                               parser.values.data()));
  require(again.targets == parser.targets && again.values == parser.values &&
              again.indices == parser.indices && again.row_ends == parser.row_ends,
          "rows survive a round trip");
}

}  // namespace
}  // namespace fastsvm::check

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  if (size == 0) return 0;
  const std::string text = std::string(bytes + 1, bytes + size) + '\n';
  const int choice = bytes[0];
  const auto labels = static_cast<fastsvm::io::Labels>((choice >> 4) % 4);
  fastsvm::check::check_rows(text, {1 + (choice >> 1) % 4, choice & 1, labels},
                             choice & 8 ? 20 : -1);
  fastsvm::check::check_number(text.c_str());
  return 0;
}
