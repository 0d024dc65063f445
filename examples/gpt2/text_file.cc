#include "text_file.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>

#include <fmt/format.h>
#include <iconv.h>

namespace gpt2 {
namespace {

/// JSON and token ids start with a byte-order mark or with ASCII, so two bytes tell.
const char* encoding_of(std::string_view bytes) {
  if (bytes.size() < 2) return "UTF-8";
  if (bytes.starts_with("\xFF\xFE") || bytes[1] == '\0') return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF") || bytes[0] == '\0') return "UTF-16BE";
  return "UTF-8";
}

}  // namespace

std::string read_text(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::system_error(errno, std::generic_category(), path);
  std::string bytes = (std::ostringstream() << file.rdbuf()).str();

  const char* const encoding = encoding_of(bytes);
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1)
    throw std::system_error(errno, std::generic_category(), encoding);
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);

  const size_t converted = text.size() - room;
  // UTF-32 and binary files convert too, but give null characters.
  text.resize(std::min(text.find('\0'), converted));
  if (unread > 0 || text.size() < converted) {
    throw std::runtime_error(
        fmt::format("{}: the encoding of line {} is not UTF-8 or UTF-16. Save the file as UTF-8",
                    path.string(), 1 + std::ranges::count(text, '\n')));
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

}  // namespace gpt2
