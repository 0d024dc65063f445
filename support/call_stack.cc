#include "support/call_stack.h"

#include <array>
#include <bit>
#include <filesystem>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include <llvm/DebugInfo/Symbolize/Symbolize.h>

namespace tarry {
namespace {

constexpr int kMaxFrames = 64;

const link_map* module_of(const void* address) {
  Dl_info info;
  void* module = nullptr;
  return dladdr1(address, &info, &module, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(module)
                                                                : nullptr;
}

/// The inline functions of Tarry's installed headers are compiled into the user's program.
bool is_our_header(const std::filesystem::path& file) {
  return file.parent_path().filename() == "tarry" && file.extension() == ".h";
}

class Symbolizer {
 public:
  SourceLine innermost_of_users(std::span<void* const> return_addresses) {
    const std::scoped_lock lock(mutex_);
    for (const void* address : return_addresses) {
      const auto [known, is_new] = lines_.try_emplace(address);
      if (is_new) known->second = look_up(address);
      if (known->second) return *known->second;
    }
    return {};
  }

 private:
  /// Nothing if the code there is Tarry's.
  std::optional<SourceLine> look_up(const void* return_address) {
    const link_map* module = module_of(return_address);
    if (module == own_module_) return std::nullopt;
    if (module == nullptr) return SourceLine();
    // The call is the instruction before the one that it returns to.
    const uint64_t call = std::bit_cast<uintptr_t>(return_address) - module->l_addr - 1;
    const llvm::StringRef path = *module->l_name != '\0' ? module->l_name : "/proc/self/exe";
    const auto frames = llvm::expectedToOptional(symbolizer_.symbolizeInlinedCode(
        path, {call, llvm::object::SectionedAddress::UndefSection}));
    if (!frames) return SourceLine();
    for (uint32_t i = 0; i < frames->getNumberOfFrames(); ++i) {
      const llvm::DILineInfo& frame = frames->getFrame(i);
      if (!is_our_header(frame.FileName))
        return SourceLine{.file = files_.insert(frame.FileName).first->c_str(), .line = frame.Line};
    }
    return std::nullopt;
  }

  const link_map* own_module_ = module_of(&kMaxFrames);
  std::mutex mutex_;
  llvm::symbolize::LLVMSymbolizer symbolizer_;
  std::unordered_map<const void*, std::optional<SourceLine>> lines_;
  std::set<std::string> files_;
};

}  // namespace

SourceLine calling_line() {
  static auto& symbolizer = *new Symbolizer();
  std::array<void*, kMaxFrames> frames{};
  const int count = backtrace(frames.data(), kMaxFrames);
  // Under a sanitizer, the first frame is that of its own `backtrace`.
  return symbolizer.innermost_of_users(std::span(frames).first(count).subspan(count > 0 ? 1 : 0));
}

}  // namespace tarry
