#include "transport/verbs/errors.hpp"

namespace weft::verbs {
namespace {

struct Meaning {
    weft_status code;
    const char* name;
    const char* text;
};

Meaning meaning_of(ibv_wc_status status) {
    constexpr const char* foreign = "the adapter reported an error of a service that is not in use";
    switch (status) {
    case IBV_WC_SUCCESS:
        return {WEFT_ERR_INTERNAL, "SUCCESS", "nothing went wrong"};
    case IBV_WC_LOC_LEN_ERR:
        return {WEFT_ERR_PROTOCOL, "LOC_LEN_ERR",
                "a message was longer than the port or the receive buffer allows"};
    case IBV_WC_LOC_QP_OP_ERR:
        return {
            WEFT_ERR_DEVICE, "LOC_QP_OP_ERR",
            "this adapter could not carry out the request; check its link and the kernel's log"};
    case IBV_WC_LOC_PROT_ERR:
        return {WEFT_ERR_DEVICE, "LOC_PROT_ERR",
                "this adapter was refused access to the local buffer; for GPU memory, check the "
                "IOMMU and PCI access control"};
    case IBV_WC_WR_FLUSH_ERR:
        return {WEFT_ERR_DEVICE, "WR_FLUSH_ERR",
                "the request was dropped, since its queue pair had failed before"};
    case IBV_WC_MW_BIND_ERR:
        return {WEFT_ERR_DEVICE, "MW_BIND_ERR", "a memory window could not be bound"};
    case IBV_WC_BAD_RESP_ERR:
        return {WEFT_ERR_PROTOCOL, "BAD_RESP_ERR",
                "the peer's adapter gave an answer that does not fit the request"};
    case IBV_WC_LOC_ACCESS_ERR:
        return {WEFT_ERR_INVALID_KEY, "LOC_ACCESS_ERR",
                "the peer wrote to memory here that is not open to it"};
    case IBV_WC_REM_INV_REQ_ERR:
        return {WEFT_ERR_PROTOCOL, "REM_INV_REQ_ERR",
                "the peer's adapter found the request invalid; check that both ports have the "
                "same MTU"};
    case IBV_WC_REM_ACCESS_ERR:
        return {WEFT_ERR_INVALID_KEY, "REM_ACCESS_ERR",
                "the peer's adapter refused the key or the range: the region has been "
                "deregistered"};
    case IBV_WC_REM_OP_ERR:
        return {WEFT_ERR_DEVICE, "REM_OP_ERR",
                "the peer's adapter failed to carry out the request; see the kernel's log there"};
    case IBV_WC_RETRY_EXC_ERR:
        return {WEFT_ERR_PEER_LOST, "RETRY_EXC_ERR",
                "no acknowledgement came: the peer has gone, a link is down, or the fabric drops "
                "packets; if it is congested, raise WEFT_VERBS_ACK_TIMEOUT"};
    case IBV_WC_RNR_RETRY_EXC_ERR:
        return {WEFT_ERR_LIMIT, "RNR_RETRY_EXC_ERR",
                "the peer had no receive buffer for too long; raise WEFT_VERBS_RECEIVE_BUFFERS "
                "there"};
    case IBV_WC_REM_ABORT_ERR:
        return {WEFT_ERR_PEER_LOST, "REM_ABORT_ERR", "the peer's adapter broke off the operation"};
    case IBV_WC_FATAL_ERR:
        return {WEFT_ERR_DEVICE, "FATAL_ERR", "this adapter has failed; see the kernel's log"};
    case IBV_WC_RESP_TIMEOUT_ERR:
        return {WEFT_ERR_PEER_LOST, "RESP_TIMEOUT_ERR", "the answer did not come in time"};
    case IBV_WC_GENERAL_ERR:
        return {WEFT_ERR_DEVICE, "GENERAL_ERR",
                "this adapter gives no cause; see the kernel's log"};
    case IBV_WC_LOC_EEC_OP_ERR:
        return {WEFT_ERR_DEVICE, "LOC_EEC_OP_ERR", foreign};
    case IBV_WC_LOC_RDD_VIOL_ERR:
        return {WEFT_ERR_DEVICE, "LOC_RDD_VIOL_ERR", foreign};
    case IBV_WC_REM_INV_RD_REQ_ERR:
        return {WEFT_ERR_DEVICE, "REM_INV_RD_REQ_ERR", foreign};
    case IBV_WC_INV_EECN_ERR:
        return {WEFT_ERR_DEVICE, "INV_EECN_ERR", foreign};
    case IBV_WC_INV_EEC_STATE_ERR:
        return {WEFT_ERR_DEVICE, "INV_EEC_STATE_ERR", foreign};
    case IBV_WC_TM_ERR:
        return {WEFT_ERR_DEVICE, "TM_ERR", foreign};
    case IBV_WC_TM_RNDV_INCOMPLETE:
        return {WEFT_ERR_DEVICE, "TM_RNDV_INCOMPLETE", foreign};
    default:
        return {WEFT_ERR_DEVICE, "unknown", "the adapter reported a status that is new to Weft"};
    }
}

} // namespace

Status completion_error(ibv_wc_status status, std::uint32_t vendor_error, std::string_view device,
                        std::string_view peer) {
    const Meaning meaning = meaning_of(status);
    return Status::error(meaning.code, "verbs: from ", device, " to ", peer, ": ", meaning.text,
                         " (status ", static_cast<int>(status), ", ", meaning.name,
                         "; vendor error ", vendor_error, ")");
}

Status port_error(const ibv_port_attr& port, std::string_view device) {
    if (port.state == IBV_PORT_ACTIVE || port.state == IBV_PORT_ACTIVE_DEFER) {
        return {};
    }
    if (port.link_layer == IBV_LINK_LAYER_ETHERNET) {
        return Status::error(WEFT_ERR_DEVICE, "port ", device,
                             " is down (check its cable, and bring up its network interface with "
                             "ip link)");
    }
    if (port.state == IBV_PORT_INIT || port.state == IBV_PORT_ARMED) {
        return Status::error(WEFT_ERR_DEVICE, "port ", device,
                             " has a link but is not active (start a subnet manager, such as "
                             "opensm)");
    }
    return Status::error(WEFT_ERR_DEVICE, "port ", device,
                         " is down (check its cable and its switch)");
}

} // namespace weft::verbs
