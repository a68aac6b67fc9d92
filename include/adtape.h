/* adtape: run-time, tape-based, reverse-mode automatic differentiation. */
#ifndef ADTAPE_H
#define ADTAPE_H

#include <adtape/adopt.h>
#include <adtape/array.h>
#include <adtape/batch.h>
#include <adtape/branch.h>
#include <adtape/checkpoint.h>
#include <adtape/control.h>
#include <adtape/derive.h>
#include <adtape/export.h>
#include <adtape/foreign.h>
#include <adtape/fused.h>
#include <adtape/inspect.h>
#include <adtape/interpolate.h>
#include <adtape/kernel.h>
#include <adtape/linalg.h>
#include <adtape/loop.h>
#include <adtape/model.h>
#include <adtape/ops.h>
#include <adtape/program.h>
#include <adtape/progress.h>
#include <adtape/random.h>
#include <adtape/real.h>
#include <adtape/rules.h>
#include <adtape/sparse.h>
#include <adtape/status.h>
#include <adtape/summary.h>
#include <adtape/table.h>
#include <adtape/tangent.h>
#include <adtape/tape.h>
#include <adtape/view.h>
#include <adtape/workspace.h>

#endif
