"""Did the cells change, between two epochs, in a way that helps TD learning?"""
