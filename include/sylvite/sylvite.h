// The whole of Sylvite's language.
#pragma once

#include "sylvite/boundary_conditions.h"
#include "sylvite/cache.h"
#include "sylvite/callable.h"
#include "sylvite/compile_options.h"
#include "sylvite/compiled_module.h"
#include "sylvite/concise_casts.h"
#include "sylvite/derivative.h"
#include "sylvite/effects.h"
#include "sylvite/evaluate.h"
#include "sylvite/fixed_point.h"
#include "sylvite/func.h"
#include "sylvite/generator.h"
#include "sylvite/inline_reductions.h"
#include "sylvite/linker.h"
#include "sylvite/math_functions.h"
#include "sylvite/operators.h"
