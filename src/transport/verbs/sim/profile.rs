//! The limits and quirks of real adapters, from Linux's drivers and rdma-core's providers.

use ferry_verbs_interface::DeviceLimits;

#[derive(Clone, Copy)]
pub struct AdapterProfile {
    pub limits: DeviceLimits,
    pub max_inline_bytes: u32,
    /// The `errno` for a larger inline size. With `None`, the size is lowered instead.
    pub inline_errno: Option<i32>,
    /// The port's partition table, which `limits` may pad with unused entries.
    pub partition_keys: &'static [u16],
}

const fn make_limits(max_queue_pairs: u32, max_completion_queue_depth: u32) -> DeviceLimits {
    DeviceLimits {
        max_queue_pairs,
        max_completion_queue_depth,
        has_shared_receive_queue: true,
        has_atomics: true,
        partition_key_count: 4,
    }
}

impl AdapterProfile {
    pub const MLX5: Self = Self {
        limits: make_limits(1 << 17, (1 << 22) - 1),
        max_inline_bytes: 512,
        inline_errno: Some(libc::EINVAL),
        partition_keys: &[0xFFFF],
    };

    /// The provider sets no `errno`, which the plugin reports as `EIO`.
    pub const BROADCOM: Self = Self {
        limits: make_limits(1 << 16, (1 << 20) - 1),
        max_inline_bytes: 96,
        inline_errno: Some(libc::EIO),
        ..Self::MLX5
    };

    pub const E810: Self = Self {
        limits: DeviceLimits {
            has_shared_receive_queue: false,
            has_atomics: false,
            ..make_limits(1 << 18, 0xF_FFFF)
        },
        max_inline_bytes: 101,
        ..Self::MLX5
    };

    /// Its second key is a limited membership of the management partition.
    pub const OMNI_PATH: Self = Self {
        limits: make_limits(1 << 15, 0x2F_FFFF),
        max_inline_bytes: 0,
        inline_errno: None,
        partition_keys: &[0x8001, 0x7FFF],
    };

    pub const ALL: [(&str, Self); 4] = [
        ("mlx5", Self::MLX5),
        ("Broadcom", Self::BROADCOM),
        ("E810", Self::E810),
        ("Omni-Path", Self::OMNI_PATH),
    ];
}
