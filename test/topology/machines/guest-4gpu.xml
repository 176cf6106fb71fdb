<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" gp_index="1" os_index="0" cpuset="0xff" complete_cpuset="0xff" nodeset="0x3" complete_nodeset="0x3" allowed_cpuset="0xff" allowed_nodeset="0x3">
    <info name="HostName" value="guest-4gpu"/>
    <info name="Architecture" value="x86_64"/>
    <object type="Package" gp_index="2" os_index="0" cpuset="0xf" complete_cpuset="0xf" nodeset="0x1" complete_nodeset="0x1">
      <info name="CPUVendor" value="GenuineIntel"/>
      <info name="CPUModel" value="Intel(R) Xeon(R) Gold 6338"/>
      <object type="NUMANode" gp_index="3" os_index="0" cpuset="0xf" complete_cpuset="0xf" nodeset="0x1" complete_nodeset="0x1" local_memory="274877906944"/>
      <object type="PU" gp_index="4" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" gp_index="5" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" gp_index="6" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" gp_index="7" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0x1" complete_nodeset="0x1"/>
    </object>
    <object type="Package" gp_index="8" os_index="1" cpuset="0xf0" complete_cpuset="0xf0" nodeset="0x2" complete_nodeset="0x2">
      <info name="CPUVendor" value="GenuineIntel"/>
      <info name="CPUModel" value="Intel(R) Xeon(R) Gold 6338"/>
      <object type="NUMANode" gp_index="9" os_index="1" cpuset="0xf0" complete_cpuset="0xf0" nodeset="0x2" complete_nodeset="0x2" local_memory="274877906944"/>
      <object type="PU" gp_index="10" os_index="4" cpuset="0x10" complete_cpuset="0x10" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PU" gp_index="11" os_index="5" cpuset="0x20" complete_cpuset="0x20" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PU" gp_index="12" os_index="6" cpuset="0x40" complete_cpuset="0x40" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PU" gp_index="13" os_index="7" cpuset="0x80" complete_cpuset="0x80" nodeset="0x2" complete_nodeset="0x2"/>
    </object>
    <object type="Bridge" gp_index="14" bridge_type="0-1" bridge_pci="0000:[00-03]">
      <object type="Bridge" gp_index="15" bridge_type="1-1" bridge_pci="0000:[01-03]" pci_busid="0000:00:01.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="0">
        <object type="Bridge" gp_index="16" bridge_type="1-1" bridge_pci="0000:[02-02]" pci_busid="0000:01:00.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="0">
          <object type="PCIDev" gp_index="17" pci_busid="0000:02:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="31.507692"/>
        </object>
        <object type="Bridge" gp_index="18" bridge_type="1-1" bridge_pci="0000:[03-03]" pci_busid="0000:01:01.0" pci_type="0604 [1000:c030] [0000:0000] 00" pci_link_speed="0">
          <object type="PCIDev" gp_index="19" pci_busid="0000:03:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="31.507692"/>
        </object>
      </object>
      <object type="PCIDev" gp_index="20" pci_busid="0000:00:1e.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="0"/>
    </object>
    <object type="Bridge" gp_index="21" bridge_type="0-1" bridge_pci="0000:[40-40]">
      <object type="PCIDev" gp_index="22" pci_busid="0000:40:00.0" pci_type="0302 [10de:20b5] [0000:0000] 00" pci_link_speed="31.507692"/>
    </object>
  </object>
</topology>
