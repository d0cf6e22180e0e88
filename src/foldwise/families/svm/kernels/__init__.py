"""libsvm's results, bit for bit. Follows sklearn/svm/src/libsvm/svm.cpp of scikit-learn 1.9, and uses its names."""
