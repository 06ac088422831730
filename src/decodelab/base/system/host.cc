#include "decodelab/base/system/host.h"

namespace decodelab {

Host& ThisHost() {
  static Host host;
  return host;
}

}  // namespace decodelab
