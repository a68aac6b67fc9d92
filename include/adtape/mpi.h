/* Recorded communication between processes. This is the library adtape-mpi, which never
 * starts or stops MPI, and whose messages never meet your own.
 *
 * Every rank begins a tape and joins it to the others'. ad_tape_end and each sweep are then
 * collective, and a sweep differentiates the sum of what all ranks seed. With no recording
 * open, the calls just communicate.
 *
 * A failure on one rank, in these calls or kept on its tape, ends every wait of the others,
 * and fails their later calls. All ranks get the same status and message from the next
 * agreement, which clears it. The agreements are ad_tape_end, each sweep, each batch,
 * ad_mpi_agree and the freeing of the communicator. No message may be under way across one. */
#ifndef ADTAPE_MPI_H
#define ADTAPE_MPI_H

#include <adtape/loop.h>
#include <adtape/model.h>
#include <mpi.h>

/* One thread at a time may use a communicator, its parts and the tapes that have joined it. */
typedef struct ad_mpi_communicator ad_mpi_communicator;

/* Collective. It takes any intracommunicator, which you may then use or free as you like.
 * Here and below, a communicator that could not be made is set to NULL, on all ranks. */
AD_API_ ad_status ad_mpi_communicator_new(MPI_Comm ranks, ad_mpi_communicator **communicator);

/* Collective over `ranks`, which are some of the whole's, such as a row of a grid. The part
 * has their numbering and messages of its own. It shares the whole's recordings and failures. */
AD_API_ ad_status ad_mpi_communicator_part(ad_mpi_communicator *whole, MPI_Comm ranks,
                                           ad_mpi_communicator **part);

/* Collective, and to be called before MPI_Finalize, except for a part. It frees the handle
 * whatever it returns. Tapes may outlive it, but cannot be swept. NULL is ignored. If one rank
 * frees it while the others are at another agreement, all their later calls fail at once. */
AD_API_ ad_status ad_mpi_communicator_free(ad_mpi_communicator *communicator);

/* Joins this thread's recording to those of the other ranks, which all call it, straight after
 * ad_tape_begin. It does not wait. A recording joins one communicator, which is not a part. */
AD_API_ ad_status ad_mpi_join(ad_mpi_communicator *communicator);

/* Reports a failure of your own to all ranks, as AD_ERROR_CALLBACK. It does not wait. */
AD_API_ ad_status ad_mpi_fail(ad_mpi_communicator *communicator, const char *reason);

/* Collective, outside recordings: returns and clears any failure since the last agreement. */
AD_API_ ad_status ad_mpi_agree(ad_mpi_communicator *communicator);

/* Collective. Selects a GPU for this thread, dealing those of each machine to its ranks in turn. */
AD_API_ ad_status ad_mpi_select_device(ad_mpi_communicator *communicator);

/* What is sent or received. Make it with the functions below; the fields are private.
 *
 * Both ends have the same extents, type and tangents; layouts and spaces may differ. Scalars
 * count as a float64 view of rank 1. They are sent with as many tangents as the scalars of their
 * recording have, and can receive any number. Active values need a destination with an adjoint.
 * After a failure, received scalars are NaN and received views hold nothing of use. */
typedef struct ad_mpi_buffer {
    ad_view *view_;
    const ad_real *from_;
    ad_real *to_;
    size_t count_;
    bool scalars_;
} ad_mpi_buffer;

/* Describe a view, or an array of scalars, as a buffer. They copy nothing. */
AD_API_ ad_mpi_buffer ad_mpi_view(ad_view *view);
AD_API_ ad_mpi_buffer ad_mpi_reals(ad_real *x, size_t count);
AD_API_ ad_mpi_buffer ad_mpi_const_reals(const ad_real *x, size_t count); /* only to send */

/* Where a message came from. */
typedef struct ad_mpi_origin {
    int source, tag;
} ad_mpi_origin;

/* As in MPI, with tags from 0 to INT_MAX, MPI_ANY_SOURCE, MPI_ANY_TAG and MPI_PROC_NULL.
 * A send copies its buffer, and returns whether or not the receiver has come. `origin` may be
 * NULL. The buffers of ad_mpi_send_receive may overlap. */
AD_API_ ad_status ad_mpi_send(ad_mpi_communicator *communicator, ad_mpi_buffer buffer,
                              int destination, int tag);
AD_API_ ad_status ad_mpi_receive(ad_mpi_communicator *communicator, ad_mpi_buffer buffer,
                                 int source, int tag, ad_mpi_origin *origin);
AD_API_ ad_status ad_mpi_send_receive(ad_mpi_communicator *communicator, ad_mpi_buffer sent,
                                      int destination, int send_tag, ad_mpi_buffer received,
                                      int source, int receive_tag, ad_mpi_origin *origin);

/* A send or a receive that has begun, and that ad_mpi_wait completes. */
typedef struct ad_mpi_request ad_mpi_request;

/* The non-blocking forms. What is sent is read here, and may be changed at once. What is
 * received is written by ad_mpi_wait; scalars must last until then, but a view's handle need
 * not. On failure the request is NULL. */
AD_API_ ad_status ad_mpi_send_begin(ad_mpi_communicator *communicator, ad_mpi_buffer buffer,
                                    int destination, int tag, ad_mpi_request **request);
AD_API_ ad_status ad_mpi_receive_begin(ad_mpi_communicator *communicator, ad_mpi_buffer buffer,
                                       int source, int tag, ad_mpi_request **request);
AD_API_ ad_status ad_mpi_send_receive_begin(ad_mpi_communicator *communicator, ad_mpi_buffer sent,
                                            int destination, int send_tag, ad_mpi_buffer received,
                                            int source, int receive_tag, ad_mpi_request **request);

/* Completes requests, frees them and sets them to NULL, also on failure. Those that are NULL
 * are ignored. `origins` is NULL, or has one entry for each. */
AD_API_ ad_status ad_mpi_wait(ad_mpi_request **requests, size_t count, ad_mpi_origin *origins);

/* Collectives. A result may overlap the operand. A buffer that only the root needs is not
 * looked at elsewhere. */
AD_API_ ad_status ad_mpi_broadcast(ad_mpi_communicator *communicator, ad_mpi_buffer buffer,
                                   int root);

/* Element by element, in double precision, for floating types. Sums follow one binary tree
 * over the ranks. Extremes ignore NaN, and split the derivative evenly among tied ranks. */
AD_API_ ad_status ad_mpi_reduce(ad_mpi_communicator *communicator, ad_mpi_buffer result,
                                ad_mpi_buffer x, ad_reduction reduction, int root);
AD_API_ ad_status ad_mpi_allreduce(ad_mpi_communicator *communicator, ad_mpi_buffer result,
                                   ad_mpi_buffer x, ad_reduction reduction);

/* The root's `whole` is the parts, in the order of the ranks, joined along the first dimension.
 * `extents`, read at the root, has each part's first extent; NULL means that they are equal. */
AD_API_ ad_status ad_mpi_gather(ad_mpi_communicator *communicator, ad_mpi_buffer whole,
                                ad_mpi_buffer part, const int64_t *extents, int root);
AD_API_ ad_status ad_mpi_scatter(ad_mpi_communicator *communicator, ad_mpi_buffer part,
                                 ad_mpi_buffer whole, const int64_t *extents, int root);

/* This rank's range of the items 0 to items - 1, cut as evenly as multiples of `grain` allow:
 * AD_BATCH_GRAIN for a program, and AD_MODEL_GRAIN for a model. The range may be empty. The call
 * does not communicate. */
AD_API_ ad_status ad_mpi_shard(const ad_mpi_communicator *communicator, int64_t items,
                               int64_t grain, ad_range *shard);

/* One batch over all ranks, as by the calls without `mpi`. They are collective, and not recorded.
 *
 * Shared arguments and the options' `items`, `first_item` and `seed` are those of the whole batch,
 * and equal on all ranks. Views with rows, and the status view, hold this rank's items, which
 * follow those of the rank before from a multiple of the grain. If no view has rows, each rank runs
 * its ad_mpi_shard of `items`. Every rank receives the whole batch's sums, summary and report: the
 * same bits for any number of ranks, if all run on the same kind of executor. On CPUs, the
 * instruction set counts too: ADTAPE_ISA can cap it.
 *
 * A progress callback is told of this rank's items, and cancels for all. After any failure but
 * AD_ERROR_DIVERGED, the summary and the report are empty. */
AD_API_ ad_status ad_mpi_batch_eval(ad_mpi_communicator *communicator, const ad_program *program,
                                    ad_view *const *arguments, size_t argument_count,
                                    ad_view *const *results, size_t result_count,
                                    const ad_batch_options *options);
AD_API_ ad_status ad_mpi_batch_grad(ad_mpi_communicator *communicator, const ad_program *program,
                                    ad_view *const *arguments, size_t argument_count,
                                    ad_view *const *results, size_t result_count,
                                    const ad_batch_options *options);
AD_API_ ad_status ad_mpi_model_eval(ad_mpi_communicator *communicator, ad_model *model,
                                    ad_view *const *arguments, size_t argument_count,
                                    ad_view *const *results, size_t result_count,
                                    const ad_batch_options *options);
AD_API_ ad_status ad_mpi_model_grad(ad_mpi_communicator *communicator, ad_model *model,
                                    ad_view *const *arguments, size_t argument_count,
                                    ad_view *const *results, size_t result_count,
                                    const ad_batch_options *options);

#endif
