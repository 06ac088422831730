// Best-first search of a tree in which no child has a higher key than its parent.
//
// What it finds, and the rows that it counts, are those of expanding one prefix at a time. To fill
// a batch it also expands the prefixes that are likely to come next. Such a row counts only once
// the search has come as far as its key.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "decodelab/api/strategy.h"
#include "decodelab/base/log_space.h"

namespace decodelab {

inline const Option<int64_t> kMaxRows{.name = "max_rows",
                                      .fallback = 10'000,
                                      .help = "Gives up on a set after this many model rows.",
                                      .range = {0, 1e9}};

// Declares what every search of the target with a Frontier has in common.
Strategy AsTargetSearch(Strategy strategy);

class Frontier {
 public:
  // The k children with the largest keys, in order, with the keys as their scores.
  using Children =
      std::function<std::vector<Scored>(const Search&, const Prefix&, const Distribution&, size_t)>;

  enum class Tree : uint8_t {
    // Every prefix passes its key on to a sequence. So no more prefixes are kept than there are
    // samples still to find.
    kStepByStep,
    // A step may lose mass to a mask or a power. The search ends at max_rows, or once its bounds on
    // the total mass are within `until_gap`, if that is above 0.
    kTarget,
  };

  // A prefix's key is its `gumbel`, starting with that of `root`.
  Frontier(Search& search, Tree tree, const Prefix& root, Children children, double until_gap = 0);

  // What the caller expects to ask for, which decides only what is expanded ahead.
  struct Outlook {
    size_t sequences = 1;
    double key_range =
        std::numeric_limits<double>::infinity();  // How far below the best key it will go.
  };
  // The next finished sequence. It is empty if the search has ended, or would go below `floor`.
  Task<std::optional<Prefix>> Next(Outlook outlook, double floor = kLogZero);

  [[nodiscard]] bool out_of_rows() const { return out_of_rows_; }
  // For a caller that stops asking before the gap is closed. It counts as running out of rows.
  void GiveUp() { out_of_rows_ = !exhausted() && !GapIsClosed(); }
  // Tells the engine the rows, and for a target how the search ended.
  void Report() const;

 private:
  // A prefix comes after its parent and its elder siblings, even where their keys are equal.
  struct Place {
    double key;
    size_t length;
    uint64_t parent_id;
    size_t rank;  // Among its siblings.

    bool operator<(const Place& other) const {
      return std::tie(other.key, length, parent_id, rank) <
             std::tie(key, other.length, other.parent_id, other.rank);
    }
  };
  // A run of siblings. The whole vocabulary would be too many, so more are fetched later.
  struct Siblings {
    Prefix parent;
    std::optional<Place> parent_place;  // Empty for the root, which is no row.
    size_t first_rank = 0;
    std::vector<Scored> known{};
    std::optional<double> next_key{};  // Of the first sibling after them, if there is one.
    double log_mass = 0;               // The target's mass in all the parent's children.
    double log_rest = kLogZero;        // The share of log_mass in the siblings after `known`.
  };
  // It is one of three things:
  //  - a known sibling, together with all that come after it;
  //  - once it is opened, that sibling alone;
  //  - with the index after the last known one, a placeholder for those still to be fetched.
  struct Entry {
    std::shared_ptr<const Siblings> siblings;
    size_t index = 0;
    std::optional<Prefix> opened{};

    [[nodiscard]] bool is_placeholder() const { return index == siblings->known.size(); }
    [[nodiscard]] bool finished() const { return opened && opened->finished(); }
    [[nodiscard]] const Prefix& to_visit() const { return opened ? *opened : siblings->parent; }
    [[nodiscard]] double LogMass() const;
  };
  // A prefix that is expanded, and whose row does not count yet.
  struct Expanded {
    std::optional<Place> parent_place;
    double log_mass;
    double log_lost;
  };
  using Entries = std::map<Place, Entry>;

  void Add(std::shared_ptr<const Siblings> siblings, size_t index, double highest_key);
  void Open(Entries::iterator item);
  [[nodiscard]] bool exhausted() const { return open_.empty() && ahead_.empty(); }
  [[nodiscard]] bool NextIsExpanded() const;
  void CountRow();
  [[nodiscard]] bool GapIsClosed();
  [[nodiscard]] std::vector<Entries::iterator> ChooseBatch(const Outlook& outlook);
  [[nodiscard]] size_t CountToFetch(const std::vector<Entries::iterator>& batch, size_t i) const;
  Task<std::vector<Siblings>> FetchBatch(const std::vector<Entries::iterator>& batch);
  [[nodiscard]] Siblings Fetch(const Entries::value_type& item, const Distribution& next,
                               size_t count) const;
  void Replace(Entries::iterator item, Siblings children);
  void DropUnneeded();
  [[nodiscard]] double LogUpperBound() const;

  Search& search_;
  bool on_target_;
  Children children_;
  size_t max_rows_;
  double until_gap_;

  Entries open_;                     // The prefixes that are known and not expanded.
  std::map<Place, Expanded> ahead_;  // Expanded early. Their children are in open_ or here.
  size_t rows_ = 0;
  size_t found_ = 0;
  bool out_of_rows_ = false;
  double log_found_ = kLogZero;
  // The upper bound when it was last added up, and the share of that which was lost since.
  double log_last_upper_ = 0;
  double lost_share_ = 1;
};

}  // namespace decodelab
