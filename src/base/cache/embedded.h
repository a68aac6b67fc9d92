/* Headers that generated code is written in. A folder's meson.build has embed.py define its set. */
#ifndef AD_BASE_CACHE_EMBEDDED_H
#define AD_BASE_CACHE_EMBEDDED_H

typedef struct ad_embedded {
    int count;
    const char *const *names; /* as in #include */
    const char *const *texts;
} ad_embedded;

#endif
