#include "decodelab/base/system/build_facts.h"

namespace decodelab {

const BuildFacts kBuild{DECODELAB_VERSION, DECODELAB_COMMIT, DECODELAB_LIBRARIES,
                        DECODELAB_SOURCE,  DECODELAB_PYTHON, DECODELAB_PYTHON_FOLDER};

}  // namespace decodelab
