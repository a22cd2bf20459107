#pragma once

#include <map>
#include <vector>

namespace muster {

/// Tells from the worlds that one replica's processes have joined whether its program has built its own, as
/// `mp.spawn` on localhost does. That is so if all of each world's ranks are here, though the job has more than this.
class WorldCensus {
 public:
  /// `copies` is how many copies of the command this replica runs, and `replicas` how many trainers the job has.
  WorldCensus(int copies, int replicas) : copies_(copies), replicas_(replicas) {}

  void add(int copy, int rank, int size);

  /// The size of the world that stands apart, or 0 if there is none.
  [[nodiscard]] int size_apart() const;

 private:
  /// By a world's size and then by rank: how many processes have had that place.
  using Places = std::map<int, std::map<int, int>>;

  static int size_if_complete(const Places& places);

  int copies_;
  int replicas_;
  Places on_replica_;
  std::map<int, Places> by_copy_;
};

}  // namespace muster
