/* The instructions for the brackets of tape/format.h, and for draws with computed numbers. A
 * while loop runs up to its limit, and carries its condition so as to tell why it ended:
 *
 *     n2 = while(c, limit, s)          v4 = loop 0, (c ? limit : 0)
 *     n3 = carry                         v5 = carry s
 *                                        v6 = carry c
 *     ...                       =>       ...
 *     n8 = end(d, t)                     next t, next d
 *                                      end, where d is 0
 *     n9 = result                      v20 = result of v5
 *                                      check that the result of v6 is 0 */
#ifndef AD_IR_FROM_TAPE_CONTROL_H
#define AD_IR_FROM_TAPE_CONTROL_H

#include "ir/builder.h"
#include "tape/reader.h"

/* A region that has been opened. */
typedef struct ad_open_region {
    int code;
    ad_ref opener;
} ad_open_region;

/* Translates an opener. `operands` has room for one more than the entry's, and is overwritten.
 * `values` receives the turn, and for a loop, the carries after it. */
ad_open_region ad_translate_opener(ad_builder *builder, const ad_entry *entry, ad_ref *operands,
                                   ad_ref *values);

/* Translates the region's end in the same way. `results` receives its results. */
void ad_translate_end(ad_builder *builder, ad_open_region region, const ad_entry *entry,
                      ad_ref *operands, ad_ref *results);

/* Gives the draw with this number. The seed and the item come with each launch. */
ad_ref ad_translate_draw(ad_builder *builder, bool is_normal, ad_ref number);

#endif
