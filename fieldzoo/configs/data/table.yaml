task: table
