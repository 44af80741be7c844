basic_auth_users:
  ann: $2a$04$hBFY0RdmWsf3vNV9Nq5DF.ChMRZ4WuVZiThh.7s8GqR3RiYVlQUx2 # sesame
