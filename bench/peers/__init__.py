"""The systems that textcls is measured against. Run one from bench/, as in: python -m peers.svm SET"""
