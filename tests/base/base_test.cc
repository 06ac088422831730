#include <atomic>

#include "decodelab/base/hash.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/thread_pool.h"
#include "support.h"

namespace decodelab {
namespace {

TEST(Strings, RepairsUtf8AsPythonDoes) {
  EXPECT_EQ(RepairUtf8("a\xF0\x9F\x98"), "a\uFFFD");
  EXPECT_EQ(RepairUtf8("\xED\xA0\x80z"), "\uFFFD\uFFFD\uFFFDz");
  EXPECT_EQ(RepairUtf8("\xC0\xAF"), "\uFFFD\uFFFD");
  EXPECT_EQ(RepairUtf8("é😀"), "é😀");
  // The example of the Unicode standard, and the second bytes that cannot follow their first.
  EXPECT_EQ(RepairUtf8("a\xF1\x80\x80\xE1\x80\xC2z\x80y\x80\xBFx"),
            "a\uFFFD\uFFFD\uFFFDz\uFFFDy\uFFFD\uFFFDx");
  for (const char* bytes : {"\xE0\x9F", "\xED\xA0", "\xF0\x8F", "\xF4\x90", "\xF5\x80"}) {
    EXPECT_EQ(RepairUtf8(bytes), "\uFFFD\uFFFD");
  }
  EXPECT_EQ(RepairUtf8("\xC3\xA9\xA9"), "é\uFFFD");
}

TEST(Strings, SplitsWordsAtUnicodeSpace) {
  EXPECT_THAT(Words(" a\u00A0b\n\tc\u200Bd "), testing::ElementsAre("a", "b", "c\u200Bd"));
  EXPECT_THAT(Words("a\x1Cz\u0085c\u2029d\u3000e\u180Ef"),
              testing::ElementsAre("a", "z", "c", "d", "e\u180Ef"));
}

TEST(Strings, ReadsSizes) {
  EXPECT_EQ(ParseBytes("2G"), int64_t{2} << 30);
  EXPECT_EQ(ParseBytes("1.5MiB"), 3 << 19);
  for (const char* bad : {"", "G", "-1G", "4X", "nan", "1e30"}) {
    EXPECT_THROW(ParseBytes(bad), UserError) << bad;
  }
}

TEST(Hash, MatchesPublishedDigestsAndDelimitsFields) {
  EXPECT_EQ(Hasher().Bytes("abc").Hex().substr(0, 16), "ba7816bf8f01cfea");
  EXPECT_NE(Hasher().Field("ab").Field("c").Hex(), Hasher().Field("a").Field("bc").Hex());
}

TEST(ThreadPool, RunsEachItemOnceInNestedLoops) {
  ThreadPool thread_pool(5);
  std::vector<std::atomic<int>> visits(2 * 30 * 30);
  thread_pool.Run(2, [&](int worker) {
    thread_pool.For(30, [&](size_t i) {
      thread_pool.For(30, [&](size_t j) { ++visits[(worker * 30 + i) * 30 + j]; });
    });
  });
  EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), std::ssize(visits));
}

TEST(ThreadPool, PassesOnAnException) {
  const auto fail = [](size_t i) {
    if (i == 77) throw UserError("bad");
  };
  EXPECT_THROW(ParallelFor(4, 100, fail), UserError);
}

TEST(AtomicFile, LeavesTheOldFileUnlessCommitted) {
  const TempFolder folder;
  const fs::path path = folder.Write("a", "old");
  AtomicFile(path).Write(std::string(3 << 20, 'x'));
  EXPECT_EQ(ReadFile(path), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path), {}), 1);
}

}  // namespace
}  // namespace decodelab
