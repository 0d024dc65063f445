#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>

#include "tests/api/assertions.h"
#include "tests/scratch_folder.h"

namespace tarry::test {
namespace {

namespace fs = std::filesystem;

class Files : public testing::Test {
 protected:
  void write(const std::string& header, const std::string& data) const {
    const uint64_t size = header.size();
    std::ofstream(path_) << std::string(reinterpret_cast<const char*>(&size), sizeof size) << header
                         << data;
  }

  ScratchFolder scratch_;
  fs::path folder_ = scratch_.path();
  std::string path_ = folder_ / "model.safetensors";
};

TEST_F(Files, EveryDtypeAndLayoutComesBack) {
  TensorMap tensors = {
      {"scalar", full({}, 2.5)}, {"empty", zeros({0, 3})}, {"é \"x\"", arange(6).view({2, 3}).t()}};
  for (const Dtype dtype :
       {kBool, kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64}) {
    tensors[testing::PrintToString(dtype)] = (arange(5) - 1).to(dtype).slice(0, 2);
  }
  save(tensors, path_);
  const TensorMap loaded = load(path_);
  ASSERT_EQ(loaded.size(), tensors.size());
  for (const auto& [name, tensor] : tensors)
    EXPECT_TRUE(holds(loaded.at(name), download(tensor), tensor.dtype())) << name;
}

TEST_F(Files, MetadataPaddingAndAnyOrderAreAccepted) {
  write(
      R"({"z": {"data_offsets": [0, 2], "shape": [], "dtype": "F16"}, "__metadata__": {"by": "someone"},
            "a": {"dtype": "BF16", "shape": [1], "data_offsets": [2, 4]}}   )",
      std::string("\x00\x3E\x20\xC0", 4));
  const TensorMap loaded = load(path_);
  EXPECT_EQ(loaded.at("z").item<float>(), 1.5);
  EXPECT_TRUE(holds_list(loaded.at("a"), {-2.5}, kBFloat16));
}

TEST_F(Files, AFaultIsRefusedWithItsTensorsName) {
  const auto entry = [](const std::string& name, const std::string& shape,
                        const std::string& offsets, const std::string& dtype = "U8") {
    return '"' + name + R"(": {"dtype": ")" + dtype + R"(", "shape": )" + shape +
           R"(, "data_offsets": )" + offsets + "}";
  };
  const std::string first = entry("a", "[2]", "[0, 2]") + ",";
  for (const auto& [entries, words] : std::vector<std::pair<std::string, std::string>>{
           {first + entry("b", "[3]", "[2, 5]"), "cut short"},
           {first + entry("b", "[3]", "[1, 4]"), "overlaps 'a'"},
           {first + entry("b", "[1]", "[3, 4]"), "gap"},
           {first + entry("b", "[3]", "[2, 4]"), "takes 3 bytes"},
           {first + entry("b", "[2]", "[2, 18446744073709551615]"), "data_offsets"},
           {first + entry("b", "[-2]", "[2, 4]"), "shape"},
           {first + entry("b", "[4294967296, 4294967296]", "[2, 2]"), "shape"},
           {first + entry("b", "[0, 281474976710657]", "[2, 2]"), "more than 281474976710656"},
           {first + entry("b", "[1, 1, 1, 1, 1, 1, 1, 1, 2]", "[2, 4]"), "at most 8"},
           {first + entry("b", "[2]", "[2, 4]", "F8_E4M3"), "F8_E4M3"},
           {first + R"("b": 3)", "no dtype"},
           {first + entry("b", "[[2]]", "[2, 4]"), "nested too deeply"},
           {first + entry("b", R"([1], "shape": [2])", "[2, 4]"), R"("shape" twice)"},
           {entry("b", "[2]", "[0, 2]") + "," + entry("b", "[2]", "[2, 4]"), "twice"}}) {
    write("{" + entries + "}", "1234");
    EXPECT_REFUSED(load(path_), "load", path_, "'b'", words);
  }
  write("[1", "");
  EXPECT_REFUSED(load(path_), "load", "JSON");
  write(std::string("{}\0more", 7), "");
  EXPECT_REFUSED(load(path_), "load", "JSON");
  write(R"({"__metadata__": {"step": 3}})", "");
  EXPECT_REFUSED(load(path_), "load", "strings to strings");
  EXPECT_REFUSED(load("/dev/zero"), "load", "not a regular file");
  std::ofstream(path_) << "PK\3\4 a zip file, as torch.save writes";
  EXPECT_REFUSED(load(path_), "load", "not a safetensors file");
  EXPECT_REFUSED(load(folder_ / "none"), "load", "No such file");
}

TEST_F(Files, AHeaderOfVeryManyTensorsIsRead) {
  constexpr int kCount = 100'000;
  std::string header = R"({"__metadata__": null)";
  for (int i = 0; i < kCount; ++i) {
    header +=
        ",\"" + std::to_string(i) + R"(": {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]})";
  }
  write(header + "}", "");
  EXPECT_EQ(load(path_).size(), kCount);
}

TEST_F(Files, AFileCutAtAnyByteIsRefused) {
  save({{"a", ones({3})}}, path_);
  for (auto size = fs::file_size(path_); size-- > 0;) {
    fs::resize_file(path_, size);
    EXPECT_REFUSED(load(path_), "load", "cut short");
  }
}

TEST_F(Files, ASaveThatFailsLeavesTheOldFileAndNoOther) {
  save({{"a", ones({1})}}, path_);
  const Tensor faulty = ones({2}).gather(0, tensor({8}) + 1);
  EXPECT_REFUSED(save({{"a", faulty}}, path_), "save", "gather");
  EXPECT_REFUSED(save({{"a", Tensor()}}, path_), "save", "'a'");
  EXPECT_REFUSED(save({{std::string(100'000'000, 'a'), ones({1})}}, path_), "save", "header");
  EXPECT_EQ(load(path_).at("a").item<float>(), 1);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(Files, AModuleTakesAWholeStateOrNoneOfIt) {
  const nn::Linear source(3, 2);
  nn::Linear target(3, 2);
  const std::vector<float> before = target.bias.to_vector<float>();
  TensorMap state = source.state_dict();
  state["weight"] = source.weight.t();
  EXPECT_REFUSED(target.load_state_dict(state), "load_state_dict", "'weight'", "[3, 2]", "[2, 3]");
  state.erase("weight");
  EXPECT_REFUSED(target.load_state_dict(state), "load_state_dict", "'weight'", "missing");
  state["weight"] = state["extra"] = source.weight.to(kFloat16);
  EXPECT_REFUSED(target.load_state_dict(state), "load_state_dict", "'extra'");
  EXPECT_EQ(target.bias.to_vector<float>(), before);

  state.erase("extra");
  save(state, path_);
  target.load_state_dict(load(path_));
  EXPECT_TRUE(holds(target.weight, download(state["weight"])));
  EXPECT_TRUE(target.weight.requires_grad());
}

}  // namespace
}  // namespace tarry::test
