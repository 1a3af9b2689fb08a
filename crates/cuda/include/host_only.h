// Headers that only host code uses. Their types are declared so that host functions' signatures still parse.
#pragma once
#include "algorithms.h"

namespace std {
template <class...> class vector;
class string;
class ostream;
}
