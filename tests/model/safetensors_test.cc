#include "decodelab/model/safetensors.h"

#include "support.h"

namespace decodelab {
namespace {

std::string Pack(const std::string& header) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), 8) + header +
         std::string("\x00\x00\x80\x3F\x00\x00\x20\xC0\x00\x3C\x01\x00\x40\x40", 14);
}

const char* const kHeader = R"({"a":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},)"
                            R"("b":{"dtype":"F16","shape":[2],"data_offsets":[8,12]},)"
                            R"("c":{"dtype":"BF16","shape":[],"data_offsets":[12,14]}})";

TEST(Safetensors, ReadsEachType) {
  const TempFolder folder;
  const TensorIndex index = IndexSafetensors(folder.Write("m", Pack(kHeader)));
  EXPECT_THAT(index.at("a").ReadAll(), testing::ElementsAre(1, -2.5));
  EXPECT_THAT(index.at("b").ReadAll(), testing::ElementsAre(1, 0x1p-24));
  EXPECT_THAT(index.at("c").ReadAll(), testing::ElementsAre(3));
}

TEST(Safetensors, RefusesEveryTruncation) {
  const TempFolder folder;
  const std::string whole = Pack(kHeader);
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THROW(IndexSafetensors(folder.Write("m", whole.substr(0, size))), UserError) << size;
  }
}

TEST(Safetensors, ReadsWithinTheFileOrRefuses) {
  const TempFolder folder;
  auto random = Seeded(2);
  int read = 0;
  for (int i = 0; i < 2000; ++i) {
    const std::string bytes =
        i % 2 == 0 ? Pack(Mutate(kHeader, random)) : Mutate(Pack(kHeader), random);
    try {
      for (const auto& [name, tensor] : IndexSafetensors(folder.Write("m", bytes))) {
        ASSERT_LE(tensor.ReadAll().size() * 2 + tensor.offset, bytes.size());
      }
      ++read;
    } catch (const UserError& error) {
      ASSERT_THAT(error.what(), testing::HasSubstr(folder.path.string()));
    }
  }
  EXPECT_GT(read, 20);
}

}  // namespace
}  // namespace decodelab
