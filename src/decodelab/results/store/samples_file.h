// Writes samples.jsonl. Its order is fixed, so that runs that were resumed or sharded give the same
// bytes.
#pragma once

#include "decodelab/results/store/manifest.h"
#include "decodelab/results/store/saved_set.h"
#include "decodelab/results/store/store.h"

namespace decodelab {

// The label and the settings of a cell, as results show them.
Json CellFields(const Design& design, size_t cell);

// One entry of Marks. Both are null where there is none.
Json AnswerToJson(const std::optional<std::string>& answer);
Json CorrectToJson(double correct);

// The line for sample number `i` of a set.
Json SampleRecord(const Design& design, const SavedSet& set, size_t i);

// The HashLines that a samples.jsonl of these sets would have.
std::string HashSampleLines(const Design& design, const SetSource& sets, int threads);

// Writes prompts.jsonl too. `sets` are those of the store, with their marks. Call SecureSamples
// first.
SampleFiles WriteSampleFiles(const ResultsFolder& folder, const SetIndex& index,
                             const StoreReader& store, const SetSource& sets, int threads);

// Gives new marks to a samples.jsonl that has no store behind it. `sets` are read from that file,
// which has been checked against `manifest.files`. After a crash at any point, the manifest still
// describes the file. `judge` names the model of their scores; if it is empty, the file keeps those
// that it has.
void ReplaceMarksInSamplesFile(const ResultsFolder& folder, const Manifest& manifest,
                               const SetSource& sets, const std::string& judge, int threads);

}  // namespace decodelab
