capture: {interface: eth0, ports: [7000, 7001]}
