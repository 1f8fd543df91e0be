/* libibverbs, opened at run time. The calls that move data are inline in its header. */
#ifndef WEFT_VERBS_LIBRARY_H
#define WEFT_VERBS_LIBRARY_H

#include "runtime/library.h"

#include <infiniband/verbs.h>

/* The header's macro calls the library directly. */
#undef ibv_query_port

// clang-format off
#define WEFT_VERBS_FUNCTIONS(X)                                                                    \
    X(ibv_get_device_list) X(ibv_free_device_list) X(ibv_open_device) X(ibv_close_device)          \
    X(ibv_query_device) X(ibv_query_port) X(_ibv_query_gid_ex) X(ibv_query_pkey)                   \
    X(ibv_alloc_pd) X(ibv_dealloc_pd) X(ibv_reg_mr_iova2) X(ibv_dereg_mr)                          \
    X(ibv_create_comp_channel) X(ibv_destroy_comp_channel) X(ibv_create_cq) X(ibv_destroy_cq)      \
    X(ibv_get_cq_event) X(ibv_ack_cq_events) X(ibv_get_async_event) X(ibv_ack_async_event)         \
    X(ibv_create_srq) X(ibv_destroy_srq) X(ibv_create_qp) X(ibv_modify_qp) X(ibv_destroy_qp)       \
    X(ibv_create_ah) X(ibv_destroy_ah) X(ibv_query_qp_data_in_order)                               \
    X(ibv_is_fork_initialized) X(ibv_fork_init) X(ibv_wc_status_str) X(ibv_event_type_str)
// clang-format on

extern struct weft_verbs_library {
    WEFT_VERBS_FUNCTIONS(WEFT_LIBRARY_POINTER)
} weft_verbs;

/* WEFT_ABSENT if this node has no RDMA adapter. */
weft_status weft_verbs_load(void);

/* For when the library lists no adapter: WEFT_ABSENT, or WEFT_FAILED if the kernel has one. */
weft_status weft_verbs_explain_absence(void);

#endif
