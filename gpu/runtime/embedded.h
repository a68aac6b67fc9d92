/* The headers that kernels may include, as listed in meson.build. */
#ifndef AD_GPU_RUNTIME_EMBEDDED_H
#define AD_GPU_RUNTIME_EMBEDDED_H

extern const int ad_embedded_count;
extern const char *const ad_embedded_names[];
extern const char *const ad_embedded_texts[];

#endif
