// Exports samples.jsonl and prompts.jsonl from the store. Their order is fixed, so that runs that
// were resumed or sharded give the same bytes.
#pragma once

#include "decodelab/results/store/manifest.h"
#include "decodelab/results/store/saved_set.h"
#include "decodelab/results/store/store.h"

namespace decodelab {

// The label and the settings of a cell, as results show them.
Json CellFields(const Design& design, size_t cell);

// Each converts one entry of Marks, and gives null where there is none.
Json AnswerToJson(const std::optional<std::string>& answer);
Json CorrectToJson(double correct);

// The line for sample number `i` of a set.
Json SampleRecord(const Design& design, const SavedSet& set, size_t i);

// Whether prompts.jsonl uses this key itself. If a user's record has it too, the user's field is
// written with kRenamed before its name.
bool IsOwnPromptKey(std::string_view key, const Design& design, bool scored);
constexpr std::string_view kRenamed = "record_";

// The HashLines that each file would have. Nothing is written.
std::string HashSampleLines(const Design& design, const SetSource& sets, int threads);
std::string HashPromptLines(const SetIndex& index, const StoreReader& store);

// Writes both files. `sets` are those of the store, with their marks. Call SecureSamples first.
SampleFiles WriteSampleFiles(const ResultsFolder& folder, const SetIndex& index,
                             const StoreReader& store, const SetSource& sets, int threads);

// Takes the place of WriteSampleFiles where the index was rebuilt. The next analysis needs both
// files to rebuild it again, so only the marks change, and the manifest describes samples.jsonl
// even after a crash. `judge` names the model of the scores in `sets`; if it is empty, they are the
// scores that the file had.
void ReplaceMarksInSamplesFile(const ResultsFolder& folder, const Manifest& manifest,
                               const SetSource& sets, const std::string& judge, int threads);

}  // namespace decodelab
