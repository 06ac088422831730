// What CMake knows about this build. It changes with every commit, so its file includes nothing
// and compiles at once.
#pragma once

namespace decodelab {

struct BuildFacts {
  const char* version;
  const char* commit;
  const char* libraries;  // Such as "Boost=1.88.0,Eigen=3.4.0".
  const char* source;
  const char* python;
  const char* python_folder;
};
extern const BuildFacts kBuild;

}  // namespace decodelab
