#ifndef AD_KERNEL_ANALYSE_RACES_H
#define AD_KERNEL_ANALYSE_RACES_H

#include "kernel/body.h"

ad_status ad_body_check_races(const ad_body *body, const ad_view *views);

bool ad_access_is_exclusive(const ad_access *access, const ad_view *view);

bool ad_body_replaces(const ad_body *body, const ad_instr *store, const ad_view *views);

#endif
