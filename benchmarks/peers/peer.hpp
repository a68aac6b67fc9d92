/* A C++ peer on the scalar cases is a program of its own, so that the benchmark program
 * needs none of their libraries. */
#ifndef PEERS_PEER_HPP
#define PEERS_PEER_HPP

#include <adtape.h>
#include <jansson.h>

extern "C" {
#include "harness/serve.h"
}
#include "peers/functions.hpp"

namespace peer
{

/* A Tool is made from a problem, and its run(x, gradient) returns the value. */
template <class Tool> int serve_scalar(const char *name)
{
    bench_tool tool{};
    tool.name = name;
    tool.state_size = sizeof(void *);
    tool.open = [](bench_job *job) {
        *static_cast<Tool **>(job->state) = new Tool(*job->problem);
        return true;
    };
    tool.run = [](bench_job *job) {
        const bench_problem *problem = job->problem;
        Tool *self = *static_cast<Tool **>(job->state);
        *problem->outputs[0].data = self->run(problem->inputs[0].data, problem->outputs[1].data);
        return true;
    };
    tool.close = [](bench_job *job) { delete *static_cast<Tool **>(job->state); };
    return serve_peer(&tool) ? EXIT_SUCCESS : EXIT_FAILURE;
}

} // namespace peer

#endif
