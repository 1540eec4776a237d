//! A saved /sys and /proc of a healthy node with eight GPUs and eight adapters, for `check --root`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;

fn write(folder: &Path, files: &[(&str, &str)]) -> Result<()> {
    for (name, text) in files {
        let file = folder.join(name);
        file.parent().map(fs::create_dir_all).transpose()?;
        fs::write(file, format!("{text}\n"))?;
    }
    Ok(())
}

fn link(root: &Path, folder: &str, name: &str, target: &str) -> Result<()> {
    fs::create_dir_all(root.join(folder))?;
    Ok(symlink(format!("{}{target}", "../".repeat(folder.split('/').count())), root.join(folder).join(name))?)
}

/// A PCI Express capability at 0x40, with the type of port; and ACS at 0x100, switched off.
fn config_space(port_type: u8) -> Vec<u8> {
    let mut config = vec![0; 4096];
    (config[0x34], config[0x40], config[0x42], config[0x44]) = (0x40, 0x10, port_type << 4 | 2, 2);
    // Relaxed ordering, MaxPayload 256, MaxReadReq 4096.
    (config[0x48], config[0x49], config[0x100]) = (0x30, 0x50, 0x0d);
    config
}

/// Rail N has the switch 0000:N1:00.0, whose ports 0000:N2:0x.0 lead to the GPU 0000:N3:00.0 and to mlx5_N at 0000:N4:00.0.
pub fn write_gpu_node(root: &Path) -> Result<()> {
    for rail in 0..8 {
        let (numa, cpus) = if rail < 4 { ("0", "0-55") } else { ("1", "56-111") };
        let device = |parent: &str, place: &str, class: &str, vendor: &str, port_type: u8| {
            let address = format!("0000:{rail}{place}");
            let (folder, speed) = (format!("{parent}/{address}"), "32.0 GT/s PCIe");
            write(
                &root.join(&folder),
                &[("class", class), ("vendor", vendor), ("numa_node", numa), ("local_cpulist", cpus)],
            )?;
            write(
                &root.join(&folder),
                &[
                    ("current_link_speed", speed),
                    ("max_link_speed", speed),
                    ("current_link_width", "16"),
                    ("max_link_width", "16"),
                ],
            )?;
            fs::write(root.join(&folder).join("config"), config_space(port_type))?;
            link(root, "sys/bus/pci/devices", &address, &folder).map(|()| folder)
        };
        let bridge = |parent: &str, place: &str, port_type: u8| device(parent, place, "0x060400", "0x1000", port_type);
        let switch = bridge(&bridge(&format!("sys/devices/pci0000:{rail}0"), "0:01.0", 4)?, "1:00.0", 5)?;
        device(&bridge(&switch, "2:00.0", 6)?, "3:00.0", "0x030200", "0x10de", 0)?;
        let card = format!(
            "{}/infiniband/mlx5_{rail}",
            device(&bridge(&switch, "2:01.0", 6)?, "4:00.0", "0x020700", "0x15b3", 0)?
        );
        link(root, "sys/class/infiniband", &format!("mlx5_{rail}"), &card)?;
        write(&root.join(&card), &[("hca_type", "MT4129"), ("board_id", "MT_0000000838"), ("fw_ver", "28.39.1002")])?;
        let port = root.join(&card).join("ports/1");
        write(
            &port,
            &[
                ("state", "4: ACTIVE"),
                ("phys_state", "5: LinkUp"),
                ("rate", "400 Gb/sec (4X NDR)"),
                ("link_layer", "InfiniBand"),
            ],
        )?;
        write(
            &port,
            &[
                ("lid", "0x7"),
                ("sm_lid", "0x1"),
                ("counters/symbol_error", "0"),
                ("counters/link_downed", "1"),
                ("hw_counters/req_cqe_error", "0"),
            ],
        )?;
        for index in 0..128 {
            write(&port, &[(&format!("pkeys/{index}"), if index == 0 { "0xffff" } else { "0x0000" })])?;
        }
        for index in 0..8 {
            write(&port, &[(&format!("gids/{index}"), &format!("fe80::{}", u8::from(index == 0)))])?;
        }
    }
    for cpu in 0..112 {
        write(root, &[(&format!("sys/devices/system/cpu/cpufreq/policy{cpu}/scaling_governor"), "performance")])?;
    }
    let cufile = "{\n  // \"level\": \"TRACE\",\n  \"logging\": { \"level\": \"ERROR\" },\n  \"profile\": { \"nvtx\": false },\n  \"properties\": {\n    \"allow_compat_mode\": false // keep\n  }\n}";
    write(
        root,
        &[
            ("proc/sys/kernel/osrelease", "6.8.0"),
            ("proc/sys/kernel/hostname", "gpu07"),
            ("proc/self/limits", "Max locked memory  unlimited  unlimited  bytes"),
            ("proc/cpuinfo", "processor : 0\nmodel name : Intel Xeon"),
            ("proc/uptime", "200000.00 0"),
            ("sys/module/nvidia/version", "550.90.07"),
            ("sys/module/nvidia_peermem/version", "550.90.07"),
            ("sys/module/nvidia_fs/parameters/rw_stats_enabled", "0"),
            ("etc/os-release", "PRETTY_NAME=\"Some Linux\""),
            ("etc/cufile.json", cufile),
            ("dev/kmsg", "6,1,1000000,-;Linux version 6.8.0"),
        ],
    )
}
