/* Translates a recording that has events (tape/events.h). The nodes of each event are left out, and
 * the access or the trace that they stand for takes their place. */
#ifndef AD_IR_FROM_TAPE_EVENTS_H
#define AD_IR_FROM_TAPE_EVENTS_H

#include "ir/from_tape/overrides.h"
#include "ir/from_tape/translate.h"

/* Does the work of ad_translator_find_used and then of ad_translate, for the translator's whole
 * tape, which may also have no event. The hook `node` is called for the nodes of traces too, with a
 * translator whose tape is the trace tape. The overrides of traces' outputs are applied here. */
ad_status ad_translate_with_events(const ad_translator *translator, const ad_overrides *overrides,
                                   bool *used);

/* How many records that walks, on both tapes. */
uint64_t ad_length_with_events(const ad_tape *tape);

#endif
