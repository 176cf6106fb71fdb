<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" gp_index="1" os_index="0" cpuset="0xff" complete_cpuset="0xff" nodeset="0x3" complete_nodeset="0x3" allowed_cpuset="0xff" allowed_nodeset="0x3">
    <info name="HostName" value="pci-8gpu"/>
    <info name="Architecture" value="x86_64"/>
    <info name="WeftGpu0BusId" value="0000:13:00.0"/>
    <info name="WeftGpu0Name" value="NVIDIA A100 80GB PCIe"/>
    <info name="WeftGpu0Uuid" value="GPU-00000000-0000-0000-0000-000000000000"/>
    <info name="WeftGpu0MemoryBytes" value="85899345920"/>
    <info name="WeftGpu0PciMBps" value="31508"/>
    <info name="WeftGpu1BusId" value="0000:14:00.0"/>
    <info name="WeftGpu1Name" value="NVIDIA A100 80GB PCIe"/>
    <info name="WeftGpu1Uuid" value="GPU-00000000-0000-0000-0000-000000000001"/>
    <info name="WeftGpu1MemoryBytes" value="85899345920"/>
    <info name="WeftGpu1PciMBps" value="31508"/>
    <info name="WeftGpu2BusId" value="0000:18:00.0"/>
    <info name="WeftGpu2Name" value="NVIDIA A100 80GB PCIe"/>
    <info name="WeftGpu2Uuid" value="GPU-00000000-0000-0000-0000-000000000002"/>
    <info name="WeftGpu2MemoryBytes" value="85899345920"/>
    <info name="WeftGpu2PciMBps" value="31508"/>
    <info name="WeftGpu3BusId" value="0000:3b:00.0"/>
    <info name="WeftGpu3Name" value="NVIDIA A100 80GB PCIe"/>
    <info name="WeftGpu3Uuid" value="GPU-00000000-0000-0000-0000-000000000003"/>
    <info name="WeftGpu3MemoryBytes" value="85899345920"/>
    <info name="WeftGpu3PciMBps" value="31508"/>
    <info name="WeftGpu4BusId" value="0000:83:00.0"/>
    <info name="WeftGpu4Name" value="NVIDIA A100 80GB PCIe"/>
    <info name="WeftGpu4Uuid" value="GPU-00000000-0000-0000-0000-000000000004"/>
    <info name="WeftGpu4MemoryBytes" value="85899345920"/>
    <info name="WeftGpu4PciMBps" value="31508"/>
    <info name="WeftGpu4NvlinkMBps" value="0000:84:00.0=300000"/>
    <info name="WeftGpu5BusId" value="0000:84:00.0"/>
    <info name="WeftGpu5Name" value="NVIDIA A100 80GB PCIe"/>
    <info name="WeftGpu5Uuid" value="GPU-00000000-0000-0000-0000-000000000005"/>
    <info name="WeftGpu5MemoryBytes" value="85899345920"/>
    <info name="WeftGpu5PciMBps" value="31508"/>
    <info name="WeftGpu5NvlinkMBps" value="0000:83:00.0=300000"/>
    <info name="WeftGpu6BusId" value="0000:8c:00.0"/>
    <info name="WeftGpu6Name" value="NVIDIA A100 80GB PCIe"/>
    <info name="WeftGpu6Uuid" value="GPU-00000000-0000-0000-0000-000000000006"/>
    <info name="WeftGpu6MemoryBytes" value="85899345920"/>
    <info name="WeftGpu6PciMBps" value="31508"/>
    <info name="WeftGpu6NvlinkMBps" value="0000:8d:00.0=300000"/>
    <info name="WeftGpu7BusId" value="0000:8d:00.0"/>
    <info name="WeftGpu7Name" value="NVIDIA A100 80GB PCIe"/>
    <info name="WeftGpu7Uuid" value="GPU-00000000-0000-0000-0000-000000000007"/>
    <info name="WeftGpu7MemoryBytes" value="85899345920"/>
    <info name="WeftGpu7PciMBps" value="31508"/>
    <info name="WeftGpu7NvlinkMBps" value="0000:8c:00.0=300000"/>
    <object type="Package" gp_index="2" os_index="0" cpuset="0xf" complete_cpuset="0xf" nodeset="0x1" complete_nodeset="0x1">
      <info name="CPUVendor" value="GenuineIntel"/>
      <info name="CPUModel" value="Intel(R) Xeon(R) Gold 6338"/>
      <object type="NUMANode" gp_index="3" os_index="0" cpuset="0xf" complete_cpuset="0xf" nodeset="0x1" complete_nodeset="0x1" local_memory="274877906944"/>
      <object type="PU" gp_index="4" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" gp_index="5" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" gp_index="6" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" gp_index="7" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="Bridge" gp_index="8" bridge_type="0-1" bridge_pci="0000:[00-01]">
        <object type="Bridge" gp_index="9" bridge_type="1-1" bridge_pci="0000:[01-01]" pci_busid="0000:00:1d.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="7.876923">
          <object type="PCIDev" gp_index="10" pci_busid="0000:01:00.0" pci_type="0108 [144d:a808] [0000:0000] 00" pci_link_speed="7.876923"/>
        </object>
      </object>
      <object type="Bridge" gp_index="11" bridge_type="0-1" bridge_pci="0000:[10-18]">
        <object type="Bridge" gp_index="12" bridge_type="1-1" bridge_pci="0000:[11-18]" pci_busid="0000:10:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
          <object type="Bridge" gp_index="13" bridge_type="1-1" bridge_pci="0000:[12-18]" pci_busid="0000:11:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
            <object type="Bridge" gp_index="14" bridge_type="1-1" bridge_pci="0000:[13-13]" pci_busid="0000:12:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="4.0">
              <object type="PCIDev" gp_index="15" pci_busid="0000:13:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="4.0"/>
            </object>
            <object type="Bridge" gp_index="16" bridge_type="1-1" bridge_pci="0000:[14-14]" pci_busid="0000:12:04.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
              <object type="PCIDev" gp_index="17" pci_busid="0000:14:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="31.507692"/>
            </object>
            <object type="Bridge" gp_index="18" bridge_type="1-1" bridge_pci="0000:[15-15]" pci_busid="0000:12:08.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
              <object type="PCIDev" gp_index="19" pci_busid="0000:15:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="31.507692">
                <object type="OSDev" gp_index="20" name="ib0" osdev_type="2"/>
                <object type="OSDev" gp_index="21" name="mlx5_0" osdev_type="3"/>
              </object>
            </object>
            <object type="Bridge" gp_index="22" bridge_type="1-1" bridge_pci="0000:[16-18]" pci_busid="0000:12:0c.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="15.753846">
              <object type="Bridge" gp_index="23" bridge_type="1-1" bridge_pci="0000:[17-18]" pci_busid="0000:16:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="15.753846">
                <object type="Bridge" gp_index="24" bridge_type="1-1" bridge_pci="0000:[18-18]" pci_busid="0000:17:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
                  <object type="PCIDev" gp_index="25" pci_busid="0000:18:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="31.507692"/>
                </object>
              </object>
            </object>
          </object>
        </object>
      </object>
      <object type="Bridge" gp_index="26" bridge_type="0-1" bridge_pci="0000:[3a-3b]">
        <object type="Bridge" gp_index="27" bridge_type="1-1" bridge_pci="0000:[3b-3b]" pci_busid="0000:3a:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
          <object type="PCIDev" gp_index="28" pci_busid="0000:3b:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="31.507692"/>
        </object>
      </object>
    </object>
    <object type="Package" gp_index="29" os_index="1" cpuset="0xf0" complete_cpuset="0xf0" nodeset="0x2" complete_nodeset="0x2">
      <info name="CPUVendor" value="GenuineIntel"/>
      <info name="CPUModel" value="Intel(R) Xeon(R) Gold 6338"/>
      <object type="NUMANode" gp_index="30" os_index="1" cpuset="0xf0" complete_cpuset="0xf0" nodeset="0x2" complete_nodeset="0x2" local_memory="274877906944"/>
      <object type="PU" gp_index="31" os_index="4" cpuset="0x10" complete_cpuset="0x10" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PU" gp_index="32" os_index="5" cpuset="0x20" complete_cpuset="0x20" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PU" gp_index="33" os_index="6" cpuset="0x40" complete_cpuset="0x40" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PU" gp_index="34" os_index="7" cpuset="0x80" complete_cpuset="0x80" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="Bridge" gp_index="35" bridge_type="0-1" bridge_pci="0000:[80-90]">
        <object type="Bridge" gp_index="36" bridge_type="1-1" bridge_pci="0000:[81-85]" pci_busid="0000:80:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="15.753846">
          <object type="Bridge" gp_index="37" bridge_type="1-1" bridge_pci="0000:[82-85]" pci_busid="0000:81:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="15.753846">
            <object type="Bridge" gp_index="38" bridge_type="1-1" bridge_pci="0000:[83-83]" pci_busid="0000:82:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
              <object type="PCIDev" gp_index="39" pci_busid="0000:83:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="31.507692"/>
            </object>
            <object type="Bridge" gp_index="40" bridge_type="1-1" bridge_pci="0000:[84-84]" pci_busid="0000:82:04.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
              <object type="PCIDev" gp_index="41" pci_busid="0000:84:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="31.507692"/>
            </object>
            <object type="Bridge" gp_index="42" bridge_type="1-1" bridge_pci="0000:[85-85]" pci_busid="0000:82:08.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
              <object type="PCIDev" gp_index="43" pci_busid="0000:85:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="31.507692">
                <object type="OSDev" gp_index="44" name="ib1" osdev_type="2"/>
                <object type="OSDev" gp_index="45" name="mlx5_1" osdev_type="3"/>
              </object>
            </object>
          </object>
        </object>
        <object type="Bridge" gp_index="46" bridge_type="1-1" bridge_pci="0000:[8a-8d]" pci_busid="0000:80:01.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
          <object type="Bridge" gp_index="47" bridge_type="1-1" bridge_pci="0000:[8b-8d]" pci_busid="0000:8a:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
            <object type="Bridge" gp_index="48" bridge_type="1-1" bridge_pci="0000:[8c-8c]" pci_busid="0000:8b:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
              <object type="PCIDev" gp_index="49" pci_busid="0000:8c:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="31.507692"/>
            </object>
            <object type="Bridge" gp_index="50" bridge_type="1-1" bridge_pci="0000:[8d-8d]" pci_busid="0000:8b:04.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="31.507692">
              <object type="PCIDev" gp_index="51" pci_busid="0000:8d:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="31.507692"/>
            </object>
          </object>
        </object>
        <object type="Bridge" gp_index="52" bridge_type="1-1" bridge_pci="0000:[90-90]" pci_busid="0000:80:02.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="15.753846">
          <object type="PCIDev" gp_index="53" pci_busid="0000:90:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="15.753846">
            <object type="OSDev" gp_index="54" name="ib2" osdev_type="2"/>
            <object type="OSDev" gp_index="55" name="mlx5_2" osdev_type="3"/>
          </object>
          <object type="PCIDev" gp_index="56" pci_busid="0000:90:00.1" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="0">
            <object type="OSDev" gp_index="57" name="ib3" osdev_type="2"/>
            <object type="OSDev" gp_index="58" name="mlx5_3" osdev_type="3"/>
          </object>
        </object>
      </object>
    </object>
  </object>
</topology>
