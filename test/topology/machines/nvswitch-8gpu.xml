<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" gp_index="1" os_index="0" cpuset="0xff" complete_cpuset="0xff" nodeset="0xf" complete_nodeset="0xf" allowed_cpuset="0xff" allowed_nodeset="0xf">
    <info name="HostName" value="nvswitch-8gpu"/>
    <info name="Architecture" value="x86_64"/>
    <object type="Package" gp_index="2" os_index="0" cpuset="0xf" complete_cpuset="0xf" nodeset="0x3" complete_nodeset="0x3">
      <info name="CPUVendor" value="AuthenticAMD"/>
      <info name="CPUModel" value="AMD EPYC 9654"/>
      <object type="Group" gp_index="3" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1" kind="1001" subkind="0">
        <object type="NUMANode" gp_index="4" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1" local_memory="412316860416"/>
        <object type="PU" gp_index="5" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
        <object type="PU" gp_index="6" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x1" complete_nodeset="0x1"/>
        <object type="Bridge" gp_index="7" bridge_type="0-1" bridge_pci="0000:[00-06]">
          <object type="Bridge" gp_index="8" bridge_type="1-1" bridge_pci="0000:[05-05]" pci_busid="0000:00:01.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="1.969231">
            <object type="PCIDev" gp_index="9" subtype="NVSwitch" pci_busid="0000:05:00.0" pci_type="0680 [10de:22a3] [0000:0000] 00" pci_link_speed="1.969231"/>
          </object>
          <object type="Bridge" gp_index="10" bridge_type="1-1" bridge_pci="0000:[06-06]" pci_busid="0000:00:02.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="1.969231">
            <object type="PCIDev" gp_index="11" subtype="NVSwitch" pci_busid="0000:06:00.0" pci_type="0680 [10de:22a3] [0000:0000] 00" pci_link_speed="1.969231"/>
          </object>
        </object>
        <object type="Bridge" gp_index="12" bridge_type="0-1" bridge_pci="0000:[10-15]">
          <object type="Bridge" gp_index="13" bridge_type="1-1" bridge_pci="0000:[11-15]" pci_busid="0000:10:01.1" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
            <object type="Bridge" gp_index="14" bridge_type="1-1" bridge_pci="0000:[12-15]" pci_busid="0000:11:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
              <object type="Bridge" gp_index="15" bridge_type="1-1" bridge_pci="0000:[13-13]" pci_busid="0000:12:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
                <object type="PCIDev" gp_index="16" pci_busid="0000:13:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="63.015385">
                  <object type="OSDev" gp_index="17" name="cuda0" subtype="CUDA" osdev_type="5">
                    <info name="CUDAGlobalMemorySize" value="83886080"/>
                  </object>
                  <object type="OSDev" gp_index="18" name="nvml0" subtype="NVML" osdev_type="1">
                    <info name="GPUModel" value="NVIDIA H100 80GB HBM3"/>
                    <info name="NVIDIAUUID" value="GPU-00000000-0000-0000-0000-000000000000"/>
                  </object>
                </object>
              </object>
              <object type="Bridge" gp_index="19" bridge_type="1-1" bridge_pci="0000:[14-14]" pci_busid="0000:12:01.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
                <object type="PCIDev" gp_index="20" pci_busid="0000:14:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="63.015385">
                  <object type="OSDev" gp_index="21" name="cuda1" subtype="CUDA" osdev_type="5">
                    <info name="CUDAGlobalMemorySize" value="83886080"/>
                  </object>
                  <object type="OSDev" gp_index="22" name="nvml1" subtype="NVML" osdev_type="1">
                    <info name="GPUModel" value="NVIDIA H100 80GB HBM3"/>
                    <info name="NVIDIAUUID" value="GPU-00000000-0000-0000-0000-000000000001"/>
                  </object>
                </object>
              </object>
              <object type="Bridge" gp_index="23" bridge_type="1-1" bridge_pci="0000:[15-15]" pci_busid="0000:12:02.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
                <object type="PCIDev" gp_index="24" pci_busid="0000:15:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="63.015385">
                  <object type="OSDev" gp_index="25" name="ib0" osdev_type="2"/>
                  <object type="OSDev" gp_index="26" name="mlx5_0" osdev_type="3"/>
                </object>
              </object>
            </object>
          </object>
        </object>
      </object>
      <object type="Group" gp_index="27" cpuset="0xc" complete_cpuset="0xc" nodeset="0x2" complete_nodeset="0x2" kind="1001" subkind="0">
        <object type="NUMANode" gp_index="28" os_index="1" cpuset="0xc" complete_cpuset="0xc" nodeset="0x2" complete_nodeset="0x2" local_memory="412316860416"/>
        <object type="PU" gp_index="29" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0x2" complete_nodeset="0x2"/>
        <object type="PU" gp_index="30" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0x2" complete_nodeset="0x2"/>
        <object type="Bridge" gp_index="31" bridge_type="0-1" bridge_pci="0000:[50-55]">
          <object type="Bridge" gp_index="32" bridge_type="1-1" bridge_pci="0000:[51-55]" pci_busid="0000:50:01.1" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
            <object type="Bridge" gp_index="33" bridge_type="1-1" bridge_pci="0000:[52-55]" pci_busid="0000:51:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
              <object type="Bridge" gp_index="34" bridge_type="1-1" bridge_pci="0000:[53-53]" pci_busid="0000:52:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
                <object type="PCIDev" gp_index="35" pci_busid="0000:53:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="63.015385">
                  <object type="OSDev" gp_index="36" name="cuda2" subtype="CUDA" osdev_type="5">
                    <info name="CUDAGlobalMemorySize" value="83886080"/>
                  </object>
                  <object type="OSDev" gp_index="37" name="nvml2" subtype="NVML" osdev_type="1">
                    <info name="GPUModel" value="NVIDIA H100 80GB HBM3"/>
                    <info name="NVIDIAUUID" value="GPU-00000000-0000-0000-0000-000000000002"/>
                  </object>
                </object>
              </object>
              <object type="Bridge" gp_index="38" bridge_type="1-1" bridge_pci="0000:[54-54]" pci_busid="0000:52:01.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
                <object type="PCIDev" gp_index="39" pci_busid="0000:54:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="63.015385">
                  <object type="OSDev" gp_index="40" name="cuda3" subtype="CUDA" osdev_type="5">
                    <info name="CUDAGlobalMemorySize" value="83886080"/>
                  </object>
                  <object type="OSDev" gp_index="41" name="nvml3" subtype="NVML" osdev_type="1">
                    <info name="GPUModel" value="NVIDIA H100 80GB HBM3"/>
                    <info name="NVIDIAUUID" value="GPU-00000000-0000-0000-0000-000000000003"/>
                  </object>
                </object>
              </object>
              <object type="Bridge" gp_index="42" bridge_type="1-1" bridge_pci="0000:[55-55]" pci_busid="0000:52:02.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
                <object type="PCIDev" gp_index="43" pci_busid="0000:55:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="63.015385">
                  <object type="OSDev" gp_index="44" name="ib1" osdev_type="2"/>
                  <object type="OSDev" gp_index="45" name="mlx5_1" osdev_type="3"/>
                </object>
              </object>
            </object>
          </object>
        </object>
      </object>
    </object>
    <object type="Package" gp_index="46" os_index="1" cpuset="0xf0" complete_cpuset="0xf0" nodeset="0xc" complete_nodeset="0xc">
      <info name="CPUVendor" value="AuthenticAMD"/>
      <info name="CPUModel" value="AMD EPYC 9654"/>
      <object type="Group" gp_index="47" cpuset="0x30" complete_cpuset="0x30" nodeset="0x4" complete_nodeset="0x4" kind="1001" subkind="0">
        <object type="NUMANode" gp_index="48" os_index="2" cpuset="0x30" complete_cpuset="0x30" nodeset="0x4" complete_nodeset="0x4" local_memory="412316860416"/>
        <object type="PU" gp_index="49" os_index="4" cpuset="0x10" complete_cpuset="0x10" nodeset="0x4" complete_nodeset="0x4"/>
        <object type="PU" gp_index="50" os_index="5" cpuset="0x20" complete_cpuset="0x20" nodeset="0x4" complete_nodeset="0x4"/>
        <object type="Bridge" gp_index="51" bridge_type="0-1" bridge_pci="0000:[90-95]">
          <object type="Bridge" gp_index="52" bridge_type="1-1" bridge_pci="0000:[91-95]" pci_busid="0000:90:01.1" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
            <object type="Bridge" gp_index="53" bridge_type="1-1" bridge_pci="0000:[92-95]" pci_busid="0000:91:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
              <object type="Bridge" gp_index="54" bridge_type="1-1" bridge_pci="0000:[93-93]" pci_busid="0000:92:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
                <object type="PCIDev" gp_index="55" pci_busid="0000:93:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="63.015385">
                  <object type="OSDev" gp_index="56" name="cuda4" subtype="CUDA" osdev_type="5">
                    <info name="CUDAGlobalMemorySize" value="83886080"/>
                  </object>
                  <object type="OSDev" gp_index="57" name="nvml4" subtype="NVML" osdev_type="1">
                    <info name="GPUModel" value="NVIDIA H100 80GB HBM3"/>
                    <info name="NVIDIAUUID" value="GPU-00000000-0000-0000-0000-000000000004"/>
                  </object>
                </object>
              </object>
              <object type="Bridge" gp_index="58" bridge_type="1-1" bridge_pci="0000:[94-94]" pci_busid="0000:92:01.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
                <object type="PCIDev" gp_index="59" pci_busid="0000:94:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="63.015385">
                  <object type="OSDev" gp_index="60" name="cuda5" subtype="CUDA" osdev_type="5">
                    <info name="CUDAGlobalMemorySize" value="83886080"/>
                  </object>
                  <object type="OSDev" gp_index="61" name="nvml5" subtype="NVML" osdev_type="1">
                    <info name="GPUModel" value="NVIDIA H100 80GB HBM3"/>
                    <info name="NVIDIAUUID" value="GPU-00000000-0000-0000-0000-000000000005"/>
                  </object>
                </object>
              </object>
              <object type="Bridge" gp_index="62" bridge_type="1-1" bridge_pci="0000:[95-95]" pci_busid="0000:92:02.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
                <object type="PCIDev" gp_index="63" pci_busid="0000:95:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="63.015385">
                  <object type="OSDev" gp_index="64" name="ib2" osdev_type="2"/>
                  <object type="OSDev" gp_index="65" name="mlx5_2" osdev_type="3"/>
                </object>
              </object>
            </object>
          </object>
        </object>
      </object>
      <object type="Group" gp_index="66" cpuset="0xc0" complete_cpuset="0xc0" nodeset="0x8" complete_nodeset="0x8" kind="1001" subkind="0">
        <object type="NUMANode" gp_index="67" os_index="3" cpuset="0xc0" complete_cpuset="0xc0" nodeset="0x8" complete_nodeset="0x8" local_memory="412316860416"/>
        <object type="PU" gp_index="68" os_index="6" cpuset="0x40" complete_cpuset="0x40" nodeset="0x8" complete_nodeset="0x8"/>
        <object type="PU" gp_index="69" os_index="7" cpuset="0x80" complete_cpuset="0x80" nodeset="0x8" complete_nodeset="0x8"/>
        <object type="Bridge" gp_index="70" bridge_type="0-1" bridge_pci="0000:[d0-d5]">
          <object type="Bridge" gp_index="71" bridge_type="1-1" bridge_pci="0000:[d1-d5]" pci_busid="0000:d0:01.1" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
            <object type="Bridge" gp_index="72" bridge_type="1-1" bridge_pci="0000:[d2-d5]" pci_busid="0000:d1:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
              <object type="Bridge" gp_index="73" bridge_type="1-1" bridge_pci="0000:[d3-d3]" pci_busid="0000:d2:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
                <object type="PCIDev" gp_index="74" pci_busid="0000:d3:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="63.015385">
                  <object type="OSDev" gp_index="75" name="cuda6" subtype="CUDA" osdev_type="5">
                    <info name="CUDAGlobalMemorySize" value="83886080"/>
                  </object>
                  <object type="OSDev" gp_index="76" name="nvml6" subtype="NVML" osdev_type="1">
                    <info name="GPUModel" value="NVIDIA H100 80GB HBM3"/>
                    <info name="NVIDIAUUID" value="GPU-00000000-0000-0000-0000-000000000006"/>
                  </object>
                </object>
              </object>
              <object type="Bridge" gp_index="77" bridge_type="1-1" bridge_pci="0000:[d4-d4]" pci_busid="0000:d2:01.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
                <object type="PCIDev" gp_index="78" pci_busid="0000:d4:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="63.015385">
                  <object type="OSDev" gp_index="79" name="cuda7" subtype="CUDA" osdev_type="5">
                    <info name="CUDAGlobalMemorySize" value="83886080"/>
                  </object>
                  <object type="OSDev" gp_index="80" name="nvml7" subtype="NVML" osdev_type="1">
                    <info name="GPUModel" value="NVIDIA H100 80GB HBM3"/>
                    <info name="NVIDIAUUID" value="GPU-00000000-0000-0000-0000-000000000007"/>
                  </object>
                </object>
              </object>
              <object type="Bridge" gp_index="81" bridge_type="1-1" bridge_pci="0000:[d5-d5]" pci_busid="0000:d2:02.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="63.015385">
                <object type="PCIDev" gp_index="82" pci_busid="0000:d5:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="63.015385">
                  <object type="OSDev" gp_index="83" name="ib3" osdev_type="2"/>
                  <object type="OSDev" gp_index="84" name="mlx5_3" osdev_type="3"/>
                </object>
              </object>
            </object>
          </object>
        </object>
      </object>
    </object>
  </object>
  <distances2hetero nbobjs="10" kind="25" name="NVLinkBandwidth">
    <indexes length="91">OSDev:18 OSDev:22 OSDev:37 OSDev:41 OSDev:57 OSDev:61 OSDev:76 OSDev:80 PCIDev:9 PCIDev:11 </indexes>
    <u64values length="36">1000000 0 0 0 0 0 0 0 225000 225000 </u64values>
    <u64values length="36">0 1000000 0 0 0 0 0 0 225000 225000 </u64values>
    <u64values length="36">0 0 1000000 0 0 0 0 0 225000 225000 </u64values>
    <u64values length="36">0 0 0 1000000 0 0 0 0 225000 225000 </u64values>
    <u64values length="36">0 0 0 0 1000000 0 0 0 225000 225000 </u64values>
    <u64values length="36">0 0 0 0 0 1000000 0 0 225000 225000 </u64values>
    <u64values length="36">0 0 0 0 0 0 1000000 0 225000 225000 </u64values>
    <u64values length="36">0 0 0 0 0 0 0 1000000 200000 200000 </u64values>
    <u64values length="66">225000 225000 225000 225000 225000 225000 225000 200000 1000000 0 </u64values>
    <u64values length="66">225000 225000 225000 225000 225000 225000 225000 200000 0 1000000 </u64values>
  </distances2hetero>
</topology>
