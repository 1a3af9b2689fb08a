// <array>, <tuple>, <functional> and <iterator>, taken from libcu++.
#pragma once
#include "traits.h"
#include <cuda/std/array>
#include <cuda/std/functional>
#include <cuda/std/iterator>
#include <cuda/std/tuple>

__WD_LIBCU(array) __WD_LIBCU(tuple) __WD_LIBCU(get) __WD_LIBCU(make_tuple) __WD_LIBCU(tie) __WD_LIBCU(plus)
__WD_LIBCU(minus) __WD_LIBCU(multiplies) __WD_LIBCU(divides) __WD_LIBCU(modulus) __WD_LIBCU(negate) __WD_LIBCU(less)
__WD_LIBCU(less_equal) __WD_LIBCU(greater) __WD_LIBCU(greater_equal) __WD_LIBCU(equal_to) __WD_LIBCU(not_equal_to)
__WD_LIBCU(bit_and) __WD_LIBCU(bit_or) __WD_LIBCU(bit_xor) __WD_LIBCU(logical_and) __WD_LIBCU(logical_or)
__WD_LIBCU(iterator_traits) __WD_LIBCU(input_iterator_tag) __WD_LIBCU(output_iterator_tag)
__WD_LIBCU(forward_iterator_tag) __WD_LIBCU(bidirectional_iterator_tag) __WD_LIBCU(random_access_iterator_tag)
__WD_LIBCU(begin) __WD_LIBCU(end) __WD_LIBCU(distance)
