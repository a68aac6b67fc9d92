/* The headers that generated code is written in, as listed in meson.build. */
#ifndef AD_CACHE_EMBEDDED_H
#define AD_CACHE_EMBEDDED_H

extern const int ad_embedded_count;
extern const char *const ad_embedded_names[];
extern const char *const ad_embedded_texts[];

/* The name must be one of them. */
const char *ad_embedded_text(const char *name);

#endif
