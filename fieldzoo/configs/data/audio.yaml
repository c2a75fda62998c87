task: sound
