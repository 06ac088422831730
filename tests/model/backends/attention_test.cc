#include "decodelab/model/backends/cpu/kernels/attention.h"

#include <map>

#include "decodelab/model/backends/cpu/kernels/pages.h"
#include "kernels_fixture.h"

namespace decodelab {
namespace {

// A cache of one head, whose places lie in no order.
struct TestCache {
  TestCache(const CachedHead& head, size_t places)
      : head(head), pages(places * 2 * head.padded()) {}

  // Returns the place.
  const std::byte* Store(size_t index, const std::vector<float>& key,
                         const std::vector<float>& value) {
    std::byte* place = reinterpret_cast<std::byte*>(pages.data()) + index * 2 * head.bytes();
    EXPECT_TRUE(StoreInCache(key.data(), value.data(), head, place));
    keys[place] = key;
    values[place] = value;
    return place;
  }

  // Attention in doubles, on the numbers as they were given.
  [[nodiscard]] std::vector<double> Attended(const AttentionRow& row, size_t query,
                                             double scale) const {
    std::vector<double> sums(head.size);
    double total = 0;
    for (size_t position = row.begin; position < row.end; ++position) {
      const BlockPlaces& block =
          *row.blocks[position / kBlockPositions - row.begin / kBlockPositions];
      const std::byte* place = block[position % kBlockPositions];
      const std::vector<float>& key = keys.at(place);
      const double score =
          std::inner_product(key.begin(), key.end(), row.queries + query * head.size, 0.0);
      const double weight = std::exp(score * scale);
      total += weight;
      for (size_t i = 0; i < head.size; ++i) sums[i] += weight * values.at(place)[i];
    }
    for (double& sum : sums) sum /= total;
    return sums;
  }

  CachedHead head;
  Pages pages;
  std::map<const std::byte*, std::vector<float>> keys;
  std::map<const std::byte*, std::vector<float>> values;
};

TEST_P(Kernels, AttentionIsRightAndDoesNotDependOnItsGroup) {
  constexpr float kScale = 0.15F;
  constexpr size_t kQueries = 3;
  constexpr size_t kPlaces = 4 * kBlockPositions;
  for (const CachedHead head : {CachedHead{NumberType::kFloat32, 6},
                                {NumberType::kFloat32, 64},
                                {NumberType::kFloat32, 80},
                                {NumberType::kFloat16, 6},
                                {NumberType::kFloat16, 64},
                                {NumberType::kFloat16, 80},
                                {NumberType::kFloat16, 100},
                                {NumberType::kFloat32, 128}}) {
    // Multiples of 1/64 are exact in float16.
    const auto exact_numbers = [&] {
      std::vector<float> numbers = Normal(head.size);
      for (float& number : numbers) number = std::round(number * 64) / 64;
      return numbers;
    };
    TestCache cache(head, kPlaces);
    std::array<BlockPlaces, 4> blocks{};
    for (size_t i = 0; i < kPlaces; ++i) {
      blocks[i / kBlockPositions][i % kBlockPositions] =
          cache.Store(i * 37 % kPlaces, exact_numbers(), exact_numbers());
    }
    // The branch leaves the trunk after position 147.
    std::copy_n(blocks[2].begin(), 20, blocks[3].begin());
    const std::array<const BlockPlaces*, 3> trunk{blocks.data(), &blocks[1], &blocks[2]};
    const std::array<const BlockPlaces*, 3> branch{blocks.data(), &blocks[1], &blocks[3]};

    std::vector<std::vector<float>> queries;
    std::vector<std::vector<float>> outs;
    std::vector<AttentionRow> rows;
    const auto add_row = [&](std::span<const BlockPlaces* const> path, size_t begin, size_t end) {
      rows.push_back({path.subspan(begin / kBlockPositions), begin, end,
                      queries.emplace_back(Normal(kQueries * head.size)).data(),
                      outs.emplace_back(kQueries * head.size).data()});
    };
    for (const size_t end : {1, 16, 17, 64, 65, 150, 192}) add_row(trunk, 0, end);
    for (const size_t end : {149, 170}) add_row(branch, 0, end);
    for (const size_t begin : {5, 63, 64, 140, 169}) add_row(branch, begin, 170);

    Attend(rows, kQueries, head, kScale);
    for (size_t r = 0; r < rows.size(); ++r) {
      std::vector<float> alone(kQueries * head.size);
      AttentionRow row = rows[r];
      row.out = alone.data();
      Attend({&row, 1}, kQueries, head, kScale);
      EXPECT_EQ(alone, outs[r]);
      for (size_t q = 0; q < kQueries; ++q) {
        const std::vector<double> expected = cache.Attended(row, q, kScale);
        for (size_t i = 0; i < head.size; ++i) {
          ASSERT_NEAR(alone[q * head.size + i], expected[i], 1e-5);
        }
      }
    }
  }
}

TEST_P(Kernels, ACacheOfFloat16RefusesWhatItCannotHold) {
  const Pages pages(128);
  const auto store = [&](NumberType type, float number) {
    const std::vector<float> key{1, 2, 3};
    const std::vector<float> value{1, 2, number};
    return StoreInCache(key.data(), value.data(), {type, 3},
                        reinterpret_cast<std::byte*>(pages.data()));
  };
  EXPECT_TRUE(store(NumberType::kFloat16, -65504));
  EXPECT_FALSE(store(NumberType::kFloat16, -70000));
  EXPECT_TRUE(store(NumberType::kFloat32, -70000));
}

}  // namespace
}  // namespace decodelab
