//! What tests between nodes show of a node, a pair or a switch.

pub(crate) mod data_corrupted;
pub(crate) mod fabric_oversubscribed;
pub(crate) mod intermittent_slow;
pub(crate) mod mtu_mismatch;
pub(crate) mod node_unreachable;
pub(crate) mod packet_loss;
pub(crate) mod pair_unreachable;
pub(crate) mod shared_bottleneck;
pub(crate) mod slow_link;
pub(crate) mod slow_node;
pub(crate) mod slow_pair;
