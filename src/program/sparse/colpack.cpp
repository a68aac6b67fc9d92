/* The module through which the library calls ColPack. program/sparse/colour.c loads it. */
#include "program/sparse/colour.h"

#include <ColPack/ColPackHeaders.h>
#include <algorithm>
#include <omp.h>
#include <vector>

/* ColPack takes each row as its length and then its columns. A star colouring takes a graph, which
 * has no diagonal. A pattern with no entries left needs only the colour 0. */
static std::vector<int> colour(const ad_pattern &pattern, bool star)
{
    std::vector<unsigned> numbers;
    std::vector<unsigned *> rows;
    numbers.reserve(pattern.row_count + pattern.entry_count);
    for (int32_t row = 0; row < static_cast<int32_t>(pattern.row_count); row++) {
        numbers.push_back(0);
        rows.push_back(&numbers.back());
        for (int32_t e = pattern.row_starts[row]; e < pattern.row_starts[row + 1]; e++)
            if (!star || pattern.columns[e] != row) {
                numbers.push_back(static_cast<unsigned>(pattern.columns[e]));
                ++*rows.back();
            }
    }
    std::vector<int> colours(pattern.column_count);
    if (numbers.size() == rows.size())
        return colours;
    const int row_count = static_cast<int>(pattern.row_count);
    if (star) {
        ColPack::GraphColoringInterface graph(SRC_MEM_ADOLC, rows.data(), row_count);
        graph.Coloring("LARGEST_FIRST", "STAR");
        graph.GetVertexColors(colours);
    } else {
        ColPack::BipartiteGraphPartialColoringInterface graph(
            SRC_MEM_ADOLC, rows.data(), row_count, static_cast<int>(pattern.column_count));
        graph.PartialDistanceTwoColoring("NATURAL", "COLUMN_PARTIAL_DISTANCE_TWO");
        graph.GetRightVertexColors(colours);
    }
    return colours;
}

bool ad_colpack_colour(const ad_pattern *pattern, bool star, uint32_t *colours)
{
    /* On several threads, ColPack's colours differ from run to run, and may be more. */
    const int threads = omp_get_max_threads();
    omp_set_num_threads(1);
    bool done = true;
    try {
        const std::vector<int> found = colour(*pattern, star);
        std::copy_n(found.begin(), std::min(found.size(), pattern->column_count), colours);
    } catch (const std::exception &) {
        done = false;
    }
    omp_set_num_threads(threads);
    return done;
}
