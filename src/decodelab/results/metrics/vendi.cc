// The Vendi score (Friedman and Dieng 2023, arXiv 2210.02410) over n-gram counts. For k sequences
// it is exp(-Σ λ log λ) over the eigenvalues of K / k, where K holds the mean cosine of two
// sequences' counts of n-grams, for n from 1 to 4.
#include <Eigen/Eigenvalues>
#include <cmath>
#include <map>

#include "decodelab/results/metrics/formulas.h"

namespace decodelab {
namespace {

// Eigenvalues cost the cube of the number of distinct sequences.
constexpr size_t kVendiMostSequences = 1024;

// Equal sequences share a row of the kernel. Scaling it by the root of their number leaves the
// eigenvalues that are not 0 as they are.
struct KernelRow {
  size_t sequence;
  double copies;
};

std::vector<KernelRow> DistinctRows(const Ngrams& unigrams) {
  std::vector<KernelRow> rows;
  std::map<std::vector<int32_t>, size_t> places;
  for (size_t i = 0; i < unigrams.ids.size() && rows.size() <= kVendiMostSequences; ++i) {
    const auto [place, is_new] = places.try_emplace(unigrams.ids[i], rows.size());
    if (is_new) rows.push_back({i, 0});
    ++rows[place->second].copies;
  }
  return rows;
}

// Adds the cosines between the sequences' counts of n-grams of one order to the lower triangle of
// `kernel`.
void AddCosines(const Ngrams& order, const std::vector<KernelRow>& rows, Eigen::MatrixXd& kernel) {
  // Each n-gram has a linked list of the rows in which it occurs, so that two sequences with
  // nothing in common cost nothing.
  struct Occurrence {
    Eigen::Index row;
    double weight;
    int next;
  };
  std::vector<Occurrence> occurrences;
  std::vector<int> heads(order.distinct + 1, -1);  // [n-gram], and one more for having none
  std::vector<int32_t> zeros(order.distinct);

  for (Eigen::Index row = 0; row < kernel.rows(); ++row) {
    const auto add = [&](size_t id, double part) {
      const double weight = part * std::sqrt(rows[row].copies);
      occurrences.push_back({row, weight, heads[id]});
      heads[id] = static_cast<int>(occurrences.size()) - 1;
      for (int i = heads[id]; i >= 0; i = occurrences[i].next) {
        kernel(row, occurrences[i].row) += weight * occurrences[i].weight;
      }
    };
    const std::vector<int32_t>& ids = order.ids[rows[row].sequence];
    double squares = 0;
    ForEachCount(ids, zeros, [&](int32_t /*id*/, double times) { squares += times * times; });
    const double norm = std::sqrt(squares);
    ForEachCount(ids, zeros, [&](int32_t id, double times) { add(id, times / norm); });
    if (ids.empty()) add(order.distinct, 1);  // Empty sequences are alike, and unlike the rest.
  }
}

}  // namespace

std::optional<double> Vendi(const SampleSet& set) {
  const std::vector<Ngrams>& ngrams = set.ngrams;
  const std::vector<KernelRow> rows = DistinctRows(ngrams[0]);
  if (rows.size() > kVendiMostSequences) return std::nullopt;
  const auto k = static_cast<Eigen::Index>(rows.size());
  if (k == 1) return 1;

  Eigen::MatrixXd kernel = Eigen::MatrixXd::Zero(k, k);
  for (const Ngrams& order : ngrams) AddCosines(order, rows, kernel);
  kernel /= static_cast<double>(ngrams[0].ids.size() * ngrams.size());

  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(kernel, Eigen::EigenvaluesOnly);
  double entropy = 0;
  for (const double value : solver.eigenvalues()) {
    if (value > 1e-14) entropy -= value * std::log(value);
  }
  return std::exp(entropy);
}

}  // namespace decodelab
