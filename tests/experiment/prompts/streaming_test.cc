// Files are read in pieces, and no result may depend on where a piece ends.
#include <fmt/format.h>

#include "decodelab/experiment/prompts/records.h"
#include "decodelab/results/measure/table_writer.h"
#include "support.h"

namespace decodelab {
namespace {

constexpr size_t kFirstPieceBytes = 1 << 16;

Strings ReadField(const fs::path& path, const std::string& name) {
  Strings values;
  ReadRecords(path, {{name}}, [&](const Record& record) {
    values.push_back(record.Text(name).value_or("(null)"));
    return true;
  });
  return values;
}

TEST(Streaming, APieceMayEndAtAnyByteOfARecord) {
  struct Format {
    std::string name;
    std::string before_filler;
    std::string after_filler;
  };
  const TempFolder folder;
  for (const Format& format : std::vector<Format>{
           {"p.txt", "", "\r\né😀\"\r\nz"},
           {"p.jsonl", "\"", "\"\r\n{\"n\":-Infinity,\"text\":\"é😀\\\"\"}\r\n\"z\""}}) {
    for (size_t cut = 0; cut <= format.after_filler.size(); ++cut) {
      const std::string filler(kFirstPieceBytes - format.before_filler.size() - cut, 'a');
      const fs::path path =
          folder.Write(format.name, format.before_filler + filler + format.after_filler);
      ASSERT_TRUE(ReadField(path, "text") == (Strings{filler, "é😀\"", "z"}))
          << format.name << " cut at " << cut;
    }
  }
}

TEST(Streaming, APieceMayEndInsideASurrogatePair) {
  const TempFolder folder;
  const size_t letters = kFirstPieceBytes / 2 - 2;
  std::string bytes = "\xFF\xFE";
  for (size_t i = 0; i < letters; ++i) bytes.append("a\0", 2);
  bytes.append("\x3D\xD8\x00\xDE", 4);
  EXPECT_TRUE(ReadField(folder.Write("p.txt", bytes), "text") ==
              Strings{std::string(letters, 'a') + "😀"});
}

TEST(Csv, OnlyAResultsTableLosesTheApostropheBeforeAFormula) {
  const TempFolder folder;
  const Strings texts{"=1+1", "'=1+1", "-ing, \"so\"", "-5", "'tis"};
  std::string rows;
  for (const std::string& text : texts) rows += fmt::format("a,b,1,1,1,{}\n", CsvField(text));
  const std::string columns = ",strategy,samples,beam_width,temperature,text\n";
  EXPECT_EQ(ReadField(folder.Write("ours.csv", "cell" + columns + rows), "text"), texts);
  EXPECT_EQ(ReadField(folder.Write("theirs.csv", "name" + columns + rows), "text"),
            (Strings{"'=1+1", "''=1+1", "'-ing, \"so\"", "-5", "'tis"}));
}

}  // namespace
}  // namespace decodelab
