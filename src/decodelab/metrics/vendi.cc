#include "decodelab/metrics/vendi.h"

#include <Eigen/Eigenvalues>
#include <cmath>

namespace decodelab {

double Vendi(const std::vector<Ngrams>& ngrams) {
  const size_t all = ngrams[0].ids.size();
  const auto k = static_cast<Eigen::Index>(std::min(all, kVendiMostSequences));
  if (k == 1) return 1;

  // Only the lower triangle is filled. Each n-gram heads a list of the sequences that have it, so
  // pairs with nothing in common cost nothing.
  struct Holder {
    Eigen::Index sequence;
    double weight;
    int next;
  };
  Eigen::MatrixXd kernel = Eigen::MatrixXd::Zero(k, k);
  for (const Ngrams& order : ngrams) {
    std::vector<int32_t> zeros(order.distinct);
    std::vector<int> heads(order.distinct + 1, -1);
    std::vector<Holder> holders;
    for (Eigen::Index s = 0; s < k; ++s) {
      const auto add = [&](size_t id, double weight) {
        holders.push_back({s, weight, heads[id]});
        heads[id] = static_cast<int>(holders.size()) - 1;
        for (int h = heads[id]; h >= 0; h = holders[h].next) {
          kernel(s, holders[h].sequence) += weight * holders[h].weight;
        }
      };
      const std::vector<int32_t>& ids = order.ids[s * all / k];
      double squares = 0;
      ForEachCount(ids, zeros, [&](int32_t /*id*/, double times) { squares += times * times; });
      const double norm = std::sqrt(squares);
      ForEachCount(ids, zeros, [&](int32_t id, double times) { add(id, times / norm); });
      if (ids.empty()) add(order.distinct, 1);  // Empty sequences are alike, and unlike the rest.
    }
  }
  kernel /= static_cast<double>(k * std::ssize(ngrams));

  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(kernel, Eigen::EigenvaluesOnly);
  double entropy = 0;
  for (const double value : solver.eigenvalues()) {
    if (value > 1e-14) entropy -= value * std::log(value);
  }
  return std::exp(entropy);
}

}  // namespace decodelab
