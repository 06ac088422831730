#include "decodelab/metrics/vendi.h"

#include <Eigen/Eigenvalues>
#include <cmath>

namespace decodelab {
namespace {

// Adds the cosines between the sequences' counts of n-grams of one order to the lower triangle of
// `kernel`, which has a row for each of some evenly spaced sequences.
void AddCosines(const Ngrams& order, Eigen::MatrixXd& kernel) {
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
    const auto add = [&](size_t id, double weight) {
      occurrences.push_back({row, weight, heads[id]});
      heads[id] = static_cast<int>(occurrences.size()) - 1;
      for (int i = heads[id]; i >= 0; i = occurrences[i].next) {
        kernel(row, occurrences[i].row) += weight * occurrences[i].weight;
      }
    };
    const std::vector<int32_t>& ids = order.ids[row * order.ids.size() / kernel.rows()];
    double squares = 0;
    ForEachCount(ids, zeros, [&](int32_t /*id*/, double times) { squares += times * times; });
    const double norm = std::sqrt(squares);
    ForEachCount(ids, zeros, [&](int32_t id, double times) { add(id, times / norm); });
    if (ids.empty()) add(order.distinct, 1);  // Empty sequences are alike, and unlike the rest.
  }
}

}  // namespace

double Vendi(const std::vector<Ngrams>& ngrams) {
  const auto k = static_cast<Eigen::Index>(std::min(ngrams[0].ids.size(), kVendiMostSequences));
  if (k == 1) return 1;

  Eigen::MatrixXd kernel = Eigen::MatrixXd::Zero(k, k);
  for (const Ngrams& order : ngrams) AddCosines(order, kernel);
  kernel /= static_cast<double>(k * std::ssize(ngrams));

  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(kernel, Eigen::EigenvaluesOnly);
  double entropy = 0;
  for (const double value : solver.eigenvalues()) {
    if (value > 1e-14) entropy -= value * std::log(value);
  }
  return std::exp(entropy);
}

}  // namespace decodelab
