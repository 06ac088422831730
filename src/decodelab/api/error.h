// The one exception for anything that the user can fix.
#pragma once

#include <stdexcept>

namespace decodelab {

// Its message names the place, the cause and the remedy. The command line exits with 2 on it.
class UserError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace decodelab
