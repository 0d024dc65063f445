#include "examples/fashion_mnist/dataset.h"

#include <fstream>

#include <gmock/gmock.h>
#include <zlib.h>

#include "tests/scratch_folder.h"

namespace fashion_mnist {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

class DataFiles : public testing::Test {
 protected:
  DataFiles() { write("train-labels-idx1-ubyte", labels); }

  void write(const std::string& name, const std::string& bytes) const {
    std::ofstream(folder / name, std::ios::binary) << bytes;
  }
  void write_gzipped(const std::string& name, const std::string& bytes) const {
    gzFile file = gzopen((folder / name).c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
  }
  void expect_loads() const {
    const Dataset data = load(folder, "train");
    EXPECT_THAT(data.images.to_vector<float>(), testing::ElementsAre(0, 1, 0.2F, 0));
    EXPECT_THAT(data.labels.to_vector<int>(), testing::ElementsAre(9, 3));
  }
  void expect_refusal(const std::string& message) const {
    EXPECT_THAT([&] { load(folder, "train"); },
                testing::ThrowsMessage<std::exception>(testing::HasSubstr(message)));
  }

  const tarry::test::ScratchFolder scratch;
  const fs::path folder = scratch.path();
  /// Two images of one row and two columns.
  const std::string images = "\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x02\0\xff\x33\0"s;
  const std::string labels = "\0\0\x08\x01\0\0\0\x02\x09\x03"s;
};

TEST_F(DataFiles, LoadPlain) {
  write("train-images-idx3-ubyte", images);
  expect_loads();
}

TEST_F(DataFiles, LoadGzippedUnderEitherSpelling) {
  write_gzipped("train-images.idx3-ubyte.gz", images);
  expect_loads();
}

TEST_F(DataFiles, AreNamedWhenMissing) { expect_refusal("train-images-idx3-ubyte is missing"); }

TEST_F(DataFiles, AreNamedWhenCutShortAnywhere) {
  for (size_t length = 0; length < images.size(); ++length) {
    write("train-images-idx3-ubyte", images.substr(0, length));
    expect_refusal("train-images-idx3-ubyte is cut short");
  }
}

TEST_F(DataFiles, AreNamedWhenTheirGzipTrailerIsLost) {
  const fs::path path = folder / "train-images-idx3-ubyte.gz";
  write_gzipped(path.filename(), images);
  fs::resize_file(path, fs::file_size(path) - 3);
  expect_refusal("train-images-idx3-ubyte.gz is cut short");
}

TEST_F(DataFiles, AreNamedWhenTheyHoldSomethingElse) {
  write("train-images-idx3-ubyte", "<html>Not found</html>");
  expect_refusal("train-images-idx3-ubyte is not an IDX file");
  write("train-images-idx3-ubyte", images);
  write("train-labels-idx1-ubyte", "\0\0\x08\x01\0\0\0\x02\x0a\x03"s);
  expect_refusal("train-labels-idx1-ubyte has the label 10");
  write("train-labels-idx1-ubyte", "\0\0\x08\x01\0\0\0\x01\x09"s);
  expect_refusal("has 1 labels for 2 images");
}

}  // namespace
}  // namespace fashion_mnist
