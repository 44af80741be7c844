route: {receiver: chat}
receivers: [{name: chat}]
