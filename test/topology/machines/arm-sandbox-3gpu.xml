<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" gp_index="1" os_index="0" cpuset="0xf" complete_cpuset="0xf" nodeset="0x1" complete_nodeset="0x1" allowed_cpuset="0xf" allowed_nodeset="0x1">
    <info name="HostName" value="arm-sandbox-3gpu"/>
    <info name="Architecture" value="aarch64"/>
    <info name="WeftGpu0BusId" value="0009:01:00.0"/>
    <info name="WeftGpu0Name" value="NVIDIA H200"/>
    <info name="WeftGpu0Uuid" value="GPU-00000000-0000-0000-0000-000000000000"/>
    <info name="WeftGpu0MemoryBytes" value="151397597184"/>
    <info name="WeftGpu0PciMBps" value="63015"/>
    <info name="WeftGpu0NvlinkMBps" value="switch=450000"/>
    <info name="WeftGpu1BusId" value="0019:01:00.0"/>
    <info name="WeftGpu1Name" value="NVIDIA H200"/>
    <info name="WeftGpu1Uuid" value="GPU-00000000-0000-0000-0000-000000000001"/>
    <info name="WeftGpu1MemoryBytes" value="151397597184"/>
    <info name="WeftGpu1PciMBps" value="63015"/>
    <info name="WeftGpu1NvlinkMBps" value="switch=450000"/>
    <info name="WeftGpu2BusId" value="0029:01:00.0"/>
    <info name="WeftGpu2Name" value="NVIDIA H200"/>
    <info name="WeftGpu2Uuid" value="GPU-00000000-0000-0000-0000-000000000002"/>
    <info name="WeftGpu2MemoryBytes" value="151397597184"/>
    <info name="WeftGpu2PciMBps" value="0"/>
    <object type="Package" gp_index="2" os_index="0" cpuset="0xf" complete_cpuset="0xf" nodeset="0x1" complete_nodeset="0x1">
      <info name="CPUImplementer" value="0x41"/>
      <info name="CPUPart" value="0xd4f"/>
      <object type="NUMANode" gp_index="3" os_index="0" cpuset="0xf" complete_cpuset="0xf" nodeset="0x1" complete_nodeset="0x1" local_memory="274877906944"/>
      <object type="PU" gp_index="4" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" gp_index="5" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" gp_index="6" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" gp_index="7" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0x1" complete_nodeset="0x1"/>
    </object>
  </object>
</topology>
